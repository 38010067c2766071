// Reads Slurm's text for features and generic resources. Nothing here calls Slurm.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace bindd::slurm {

// Whether a node with these features, such as "ib,rome", meets a --constraint. Counts, as in
// "ib*2", concern all of a job's nodes together, so any one node meets a constraint with counts.
bool meets_constraint(std::string_view features, std::string_view constraint);

struct Gres {
  std::string name;
  std::string type;
  int64_t count = 1;
};
// A node's "gpu:a100:4(S:0-1),disk:2G", or a job's "gres/gpu:a100=2,gres/disk:1G".
std::vector<Gres> read_gres(std::string_view list);
// Sums the resources in `list` that have this name, and this type unless `type` is empty.
int64_t count_gres(const std::vector<Gres>& list, std::string_view name,
                   std::string_view type = {});

}  // namespace bindd::slurm
