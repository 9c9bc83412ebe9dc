// The one copy of fmt's compiled part. Every other file includes only the light <fmt/core.h>, and the library
// needs no libfmt at run time.
#include <fmt/format-inl.h>

template void fmt::detail::vformat_to<char>(fmt::detail::buffer<char>&, fmt::string_view,
                                            fmt::basic_format_args<fmt::format_context>,
                                            fmt::detail::locale_ref);
