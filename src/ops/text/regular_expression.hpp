// A pattern in RE2's syntax, which any thread may match, in a forked child too.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>

namespace re2 {
class RE2;
}

namespace plait {

/// RE2 locks a cache while it matches, and a fork could copy that lock while it is held. So each use has a
/// compiled pattern to itself, and a child never sees those that were in use.
class RegularExpression {
 public:
  /// Throws Invalid for a bad pattern. Of matches that start at one place, it takes the longest if so asked,
  /// and otherwise the first.
  explicit RegularExpression(std::string pattern, bool takes_longest = false);
  ~RegularExpression();
  RegularExpression(const RegularExpression&) = delete;
  RegularExpression& operator=(const RegularExpression&) = delete;

  class Matcher {
   public:
    explicit Matcher(const RegularExpression& expression);
    ~Matcher();
    Matcher(const Matcher&) = delete;
    Matcher& operator=(const Matcher&) = delete;

    bool matches_all(std::string_view text) const;
    /// The first match that starts at `from` or later.
    std::optional<std::string_view> find(std::string_view text, size_t from) const;

   private:
    const RegularExpression& expression_;
    std::unique_ptr<re2::RE2> compiled_;
  };

 private:
  std::string pattern_;
  bool takes_longest_;
  /// If the pattern is a run of a class of ASCII characters, as most patterns for words are: the bytes of the
  /// class.
  std::optional<std::array<bool, 256>> run_of_;
  mutable std::array<std::atomic<re2::RE2*>, 64> idle_{};
};

}  // namespace plait
