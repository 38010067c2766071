// A program of GCC's OpenMP that starts worker processes, as scikit-learn and PyTorch do.
#include <cstdlib>

int main() {
  int threads = 0;
#pragma omp parallel reduction(+ : threads)
  ++threads;
  for (int worker = 0; worker < threads; ++worker) {
    if (std::system("sed -n 's/^Cpus_allowed_list:./worker /p' /proc/self/status") != 0) return 1;
  }
}
