#include "plugins/slurm/select/glue/node_table.h"

#include <span>
#include <utility>

#include "plugins/slurm/select/glue/job_reader.h"

extern "C" {
#include <src/plugins/select/cons_tres/part_data.h>
}

namespace bindd::slurm {
namespace {

// The rows of one partition, or of all. A row has jobs that share no core.
std::vector<const part_row_data_t*> rows_of(const part_record_t* partition = nullptr) {
  std::vector<const part_row_data_t*> rows;
  for (const part_res_record_t* use = select_part_record; use != nullptr; use = use->next) {
    if (use->row == nullptr || (partition != nullptr && use->part_ptr != partition)) continue;
    for (const part_row_data_t& row : std::span(use->row, use->num_rows)) {
      if (row.row_bitmap != nullptr) rows.push_back(&row);
    }
  }
  return rows;
}

bool are_equal(bitstr_t* left, bitstr_t* right) {
  return left == nullptr || right == nullptr ? left == right : bit_equal(left, right) != 0;
}

// The cores that a bitmap of usable cores leaves out.
CoreSet cores_outside(bitstr_t* usable, int cores) {
  return usable == nullptr ? CoreSet() : CoreSet::range(0, cores - 1) - read_bits(usable);
}

}  // namespace

// A node's registration may change its geometry, and a dynamic node may take another's index.
NodeTable::Entry& NodeTable::entry_of(const node_record_t& record) {
  if (record.index >= entries_.size()) entries_.resize(record.index + 1);
  Entry& entry = entries_[record.index];
  const Geometry& known = entry.geometry;
  if (known.sockets == record.tot_sockets && known.cores == record.tot_cores &&
      known.threads == record.threads && known.cpus == record.cpus && entry.name == record.name &&
      are_equal(entry.unspecialised.get(), record.node_spec_bitmap)) {
    return entry;
  }
  Entry fresh{record.name, geometry_of(record)};
  if (record.node_spec_bitmap != nullptr) {
    fresh.unspecialised.reset(bit_copy(record.node_spec_bitmap));
  }
  if (const Result<const NodeKind*> kind = cluster_.kind_of(fresh.name, fresh.geometry)) {
    fresh.kind = *kind;
    fresh.scratch.reset(bit_alloc(record.tot_cores));
  }
  return entry = std::move(fresh);
}

NodeChoice NodeTable::read(const job_record_t& job, bitstr_t* offered, bitstr_t** reserved) {
  std::vector<bitstr_t**> in_use;
  for (const part_row_data_t* row : rows_of()) in_use.push_back(row->row_bitmap);
  if (reserved != nullptr) in_use.push_back(reserved);
  const bool may_use_gpu_cores = wants_gpus(job) || takes_whole_nodes(job);

  NodeChoice choice;
  choice.nodes.reserve(bit_set_count(offered));
  for (int index = 0; const node_record_t* record = next_node_bitmap(offered, &index); ++index) {
    Entry& entry = entry_of(*record);
    choice.indices.push_back(index);
    Node& node = choice.nodes.emplace_back();
    node.weight = record->sched_weight;
    node.cpus_per_core = cpus_per_core(job, index);
    if (entry.kind == nullptr) continue;

    bitstr_t* bits = entry.scratch.get();
    bit_clear_all(bits);
    bool sizes_agree = true;
    for (bitstr_t** cores : in_use) {
      if (cores[index] == nullptr) continue;
      sizes_agree = sizes_agree && bit_size(cores[index]) == record->tot_cores;
      if (sizes_agree) bit_or(bits, cores[index]);
    }
    if (!sizes_agree) continue;
    if (!are_equal(entry.busy_bits.get(), bits)) {
      entry.busy = read_bits(bits) | entry.geometry.specialised;
      entry.free = record->tot_cores - entry.busy.size();
      entry.busy_bits.reset(bit_copy(bits));
    }
    node.kind = entry.kind;
    node.busy = entry.busy;
    node.free = entry.free;
    if (record->gpu_spec_bitmap != nullptr && !may_use_gpu_cores) {
      node.busy |= cores_outside(record->gpu_spec_bitmap, record->tot_cores);
      node.free = record->tot_cores - node.busy.size();
    }
  }
  return choice;
}

std::vector<job_resources_t*> allocations_in(const part_record_t* partition) {
  std::vector<job_resources_t*> allocations;
  for (const part_row_data_t* row : rows_of(partition)) {
    allocations.insert(allocations.end(), row->job_list, row->job_list + row->num_jobs);
  }
  return allocations;
}

bool has_core_map(const part_record_t* partition) { return !rows_of(partition).empty(); }

}  // namespace bindd::slurm
