// The one copy of fmt's compiled part. Every other file includes only the light <fmt/core.h>, and the library
// needs no libfmt at run time.
#include <fmt/format-inl.h>

namespace fmt::detail {
template void vformat_to<char>(buffer<char>&, string_view, basic_format_args<format_context>, locale_ref);
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
}  // namespace fmt::detail
