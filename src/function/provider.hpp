// Lets a layer above register functions as late as possible: those of the plug-ins in PLAIT_PLUGINS.
#pragma once

namespace plait {

/// `provide` is called before each use of a name, with no lock held. What it throws, that use throws.
void set_function_provider(void (*provide)());

}  // namespace plait
