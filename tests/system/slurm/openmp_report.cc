// An OpenMP program whose threads each print the CPUs that they may run on.
#include <sched.h>

#include <cstdio>
#include <string>

// For <omp.h>, clang-tidy would need a libomp-dev, which removes that of any other LLVM release.
extern "C" int omp_get_thread_num();

int main() {
#pragma omp parallel
  {
    cpu_set_t mask;
    sched_getaffinity(0, sizeof mask, &mask);
    std::string line = "rank " + std::to_string(omp_get_thread_num()) + " on";
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) line += " " + std::to_string(cpu);
    }
    std::puts(line.c_str());
  }
}
