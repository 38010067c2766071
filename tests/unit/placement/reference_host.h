// The reference placer's host: filters, the sort, windows and available units.
#pragma once

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/model/request.h"
#include "agent/model/topology.h"

namespace bindd::reference {

inline bool is_core(char letter) { return letter == 'C' || letter == 'E'; }
inline char upper(char letter) { return static_cast<char>(std::toupper(letter)); }

struct Tree {
  char letter;  // H for the whole host
  CpuSet cpus;
  std::vector<Tree> children;  // every core has its threads here, even an only one
};

inline Tree make_tree(const Topology& topology, int index = -1) {
  const auto nodes = topology.nodes();
  Tree tree = index < 0 ? Tree{'H', topology.cpus()}
                        : Tree{nodes[index].letter, topology.cpus_of(nodes[index])};
  for (int child = 0; child < std::ssize(nodes); ++child) {
    if (nodes[child].parent == index) tree.children.push_back(make_tree(topology, child));
  }
  if (is_core(tree.letter) && tree.children.empty()) tree.children.push_back({'T', tree.cpus});
  return tree;
}

using Nodes = std::vector<const Tree*>;

inline Nodes pre_order(const Tree& tree) {
  Nodes nodes{&tree};
  for (const Tree& child : tree.children) {
    for (const Tree* node : pre_order(child)) nodes.push_back(node);
  }
  return nodes;
}

// Here C stands for a core of either kind.
inline Nodes with_letter(const Tree& tree, char letter) {
  Nodes nodes = pre_order(tree);
  std::erase_if(nodes, [&](const Tree* node) {
    return (is_core(node->letter) ? 'C' : node->letter) != letter;
  });
  return nodes;
}

inline Nodes with_stand_in(const Tree& tree, char letter) {
  const std::map<char, char> stand_ins = {{'N', 'S'}, {'X', 'S'}, {'S', 'H'}, {'Y', 'C'}};
  const Nodes nodes = with_letter(tree, letter);
  return nodes.empty() ? with_stand_in(tree, stand_ins.at(letter)) : nodes;
}

inline CpuSet cpus_of_kind(const Tree& tree, CoreKind kind) {
  CpuSet cpus;
  for (const Tree* node : pre_order(tree)) {
    if (node->letter == (kind == CoreKind::kPower ? 'C' : 'E')) cpus |= node->cpus;
  }
  return cpus;
}

// Empty if the filter is not this host's.
inline std::optional<CpuSet> masked_by(const Topology& topology, const std::string& filter) {
  if (filter.empty()) return CpuSet();
  if (filter == "first_core") return with_letter(make_tree(topology), 'C').front()->cpus;
  std::string letters = filter;
  std::transform(letters.begin(), letters.end(), letters.begin(), upper);
  std::string host;
  CpuSet masked;
  for (const Topology::Node& node : topology.nodes()) {
    const bool optional = std::string("NXYT").find(node.letter) != std::string::npos;
    if (optional && letters.find(node.letter) == std::string::npos) continue;
    if (host.size() < filter.size() && std::islower(filter[host.size()]) != 0) {
      masked |= topology.cpus_of(node);
    }
    host += node.letter;
  }
  return host == letters ? std::optional(masked) : std::nullopt;
}

inline char deciding_letter(const Tree& node, const std::string& sort) {
  for (const char letter : sort) {
    if (upper(letter) == node.letter) return letter;
  }
  return node.children.size() == 1 ? deciding_letter(node.children[0], sort) : '\0';
}

inline void sort_tree(Tree& tree, const std::string& sort, const CpuSet& busy) {
  for (const char letter : sort) {
    std::vector<Tree*> places;
    std::vector<Tree> sorted;
    for (Tree& child : tree.children) {
      if (deciding_letter(child, sort) != letter) continue;
      places.push_back(&child);
      sorted.push_back(child);
    }
    std::stable_sort(sorted.begin(), sorted.end(), [&](const Tree& a, const Tree& b) {
      const int difference = (a.cpus & busy).size() - (b.cpus & busy).size();
      return letter == upper(letter) ? difference < 0 : difference > 0;
    });
    for (size_t i = 0; i < places.size(); ++i) *places[i] = sorted[i];
  }
  for (Tree& child : tree.children) sort_tree(child, sort, busy);
}

inline CpuSet window_of(const Tree& tree, const Request& request, const CpuSet& busy) {
  const CpuSet of_kind = cpus_of_kind(tree, request.unit.kind);
  const auto matches = [&](const Tree& node, char letter) {
    if (node.letter != upper(letter)) return false;
    if (letter != upper(letter)) return node.cpus.intersects(busy);
    return !node.cpus.intersects(busy) && (is_core(letter) || node.cpus.intersects(of_kind));
  };
  const Nodes string = pre_order(tree);
  size_t at = 1;
  while (request.start != 0 && at < string.size() && !matches(*string[at], request.start)) ++at;
  CpuSet window;
  for (++at; at < string.size() && !matches(*string[at], request.stop); ++at) {
    if (string[at]->letter == 'T') window |= string[at]->cpus;
  }
  return window;
}

}  // namespace bindd::reference
