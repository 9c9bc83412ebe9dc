#include "base/error.hpp"

namespace plait {

void rethrow_with_context(std::string_view context, Blame blame) {
  const auto message = [&](const Error& error) { return fmt::format("{}: {}", context, error.what()); };
  try {
    throw;
  } catch (const Invalid& error) {
    if (blame == Blame::model) throw ModelError(message(error));
    throw InputError(message(error));
  } catch (const ModelError& error) {
    throw ModelError(message(error));
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(message(error));
  } catch (const InputError& error) {
    throw InputError(message(error));
  } catch (const DeviceError& error) {
    throw DeviceError(message(error));
  } catch (const LimitError& error) {
    throw LimitError(message(error));
  }
}

}  // namespace plait
