// For LD_PRELOAD. While the file $FAIL_WHILE_EXISTS exists, some of the select plugin's own calls
// of malloc fail. The gaps between them grow, so that the faults strike at many points.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

extern "C" void* __libc_malloc(size_t size);

extern "C" void* malloc(size_t size) {
  static int gap = 1;
  static int left = 1;
  Dl_info caller;
  const char* path = getenv("FAIL_WHILE_EXISTS");
  if (path != nullptr && dladdr(__builtin_return_address(0), &caller) != 0 &&
      strstr(caller.dli_fname, "bindd/select_cons_tres.so") != nullptr && access(path, F_OK) == 0 &&
      --left == 0) {
    left = gap += 3;
    return nullptr;
  }
  return __libc_malloc(size);
}
