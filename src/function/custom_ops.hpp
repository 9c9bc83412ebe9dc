// The registered operators at one moment. A model is read against such a list, so that neither loading it nor
// compiling it again later is disturbed by changes to the registry.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

namespace plait {

struct Registration;
using CustomOps = std::vector<std::shared_ptr<const Registration>>;

CustomOps custom_ops();

/// Null if there is no such operator. ONNX's own domain is "" or "ai.onnx".
std::shared_ptr<const Registration> find_custom_op(const CustomOps& ops, std::string_view domain,
                                                   std::string_view op);

}  // namespace plait
