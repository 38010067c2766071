// An MPI program whose ranks each print the CPUs that they may run on, as they are after MPI_Init.
// Each rank's line is printed by its neighbour, so it appears only if the two have communicated.
#include <mpi.h>
#include <sched.h>

#include <cstdio>
#include <string>

int main() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  cpu_set_t mask;
  sched_getaffinity(0, sizeof mask, &mask);
  const int previous = (rank + ranks - 1) % ranks;
  MPI_Sendrecv_replace(&mask, sizeof mask, MPI_BYTE, (rank + 1) % ranks, 0, previous, 0,
                       MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  std::string line = "rank " + std::to_string(previous) + " on";
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) line += " " + std::to_string(cpu);
  }
  std::fputs((line + "\n").c_str(), stdout);
  std::fflush(stdout);
  MPI_Finalize();
}
