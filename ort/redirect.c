/* An auditing library for the dynamic linker (see rtld-audit(7)), which `plait ort-run` names in LD_AUDIT.
 * Whenever the program looks for onnxruntime's library, it gets the one beside this. Unlike LD_LIBRARY_PATH
 * or LD_PRELOAD, that also overrides an RPATH and a full path given to dlopen, and loads nothing that the
 * program does not ask for.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

/* The dynamic linker's lock guards these. */
static char replacement[PATH_MAX];
static bool is_loaded;

static const char* file_name(const char* path) {
  const char* slash = strrchr(path, '/');
  return slash != NULL ? slash + 1 : path;
}

static bool is_onnxruntime(const char* path) {
  /* The last form is the one that auditwheel gives a library inside a wheel. */
  static const char* const forms[] = {
      "libonnxruntime.so", "libonnxruntime.so.[0-9]*",
      "libonnxruntime-[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]??.so*"};
  for (size_t i = 0; i < sizeof forms / sizeof *forms; ++i) {
    if (fnmatch(forms[i], file_name(path), 0) == 0) return true;
  }
  return false;
}

EXPORTED unsigned la_version(unsigned version) {
  Dl_info own;
  if (dladdr(replacement, &own) == 0) return 0;
  const int folder = (int)(file_name(own.dli_fname) - own.dli_fname);
  snprintf(replacement, sizeof replacement, "%.*slibonnxruntime.so.1", folder, own.dli_fname);
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORTED unsigned la_objopen(struct link_map* map, Lmid_t space, uintptr_t* cookie) {
  (void)space, (void)cookie;
  is_loaded = is_loaded || strcmp(map->l_name, replacement) == 0;
  return 0;
}

EXPORTED char* la_objsearch(const char* name, uintptr_t* cookie, unsigned stage) {
  (void)cookie;
  /* Once the library is loaded, glibc notes a further name for it only if the search begins under that name,
   * and it aborts when a symbol's version is asked of a name that it has not noted. The first folder then
   * gets the answer. */
  const bool must_search = is_loaded && stage == LA_SER_ORIG && file_name(name) == name;
  return is_onnxruntime(name) && !must_search ? replacement : (char*)name;
}
