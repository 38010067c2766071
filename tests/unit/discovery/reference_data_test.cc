// Every case and machine of ../shared, where that folder exists.
#include <gtest/gtest.h>

#include "agent/api/json.h"
#include "agent/base/file.h"
#include "agent/discovery/discover.h"
#include "agent/placement/devices/locality.h"
#include "tests/unit/placement/layout_rules.h"

namespace bindd {
namespace {

class ReferenceData : public testing::Test {
 protected:
  void SetUp() override {
    if (access(path("cases").c_str(), R_OK) != 0) GTEST_SKIP() << "../shared does not exist";
  }

  static std::string path(std::string_view name) {
    return fmt::format("{}{}", BINDD_REFERENCE_DATA "/", name);
  }
  static Host machine(std::string_view file) {
    return must(load_host(path(fmt::format("topologies/{}", file))));
  }

  static std::vector<json::object> lines_of(std::string_view name) {
    const std::string text = must(read_file(path(name)));
    std::vector<json::object> objects;
    for (const std::string_view line : split(trim(text), '\n')) {
      objects.push_back(must(parse_json_object(line)));
    }
    return objects;
  }

  static json::object answer_to(const json::object& question) {
    PartialRequest request;
    for (const auto& [key, value] : question) {
      if (key == "topology") continue;
      must(request.set(
          key, value.is_string() ? std::string(value.get_string()) : json::serialize(value)));
    }
    const Occupancy occupancy = occupancy_of(std::string_view(question.at("topology").as_string()));
    const Decision decision = place(occupancy, must(request.checked()));
    if (!decision.granted()) return {{"refused", summary(decision)}};
    json::array slots;
    for (const CpuSet& slot : decision.slots) slots.emplace_back(slot.to_string());
    return {{"cpus", decision.cpus.to_string()},
            {"slots", slots},
            {"topology", occupancy.topology().to_string(decision.cpus)}};
  }
};

TEST_F(ReferenceData, EveryCaseGetsItsAnswer) {
  for (const char* file : {"cases/rules.jsonl", "cases/ocs.jsonl"}) {
    for (const json::object& line : lines_of(file)) {
      EXPECT_EQ(json::serialize(answer_to(line.at("request").as_object())),
                json::serialize(line.at("answer")))
          << json::serialize(line.at("request"));
    }
  }
}

TEST_F(ReferenceData, EveryMachineHasItsStringAndCpuOrder) {
  for (const json::object& line : lines_of("topologies/expected.jsonl")) {
    SCOPED_TRACE(std::string_view(line.at("file").as_string()));
    const auto topology = machine(std::string_view(line.at("file").as_string())).topology;
    EXPECT_EQ(topology->to_string(), std::string_view(line.at("topology").as_string()));
    const json::array order(topology->cpu_order().begin(), topology->cpu_order().end());
    EXPECT_EQ(json::serialize(order), json::serialize(line.at("cpus")));
    for (const int cpu : topology->cpus()) {
      EXPECT_FALSE(memory_nodes_of(*topology, CpuSet::range(cpu, cpu)).empty()) << cpu;
    }
  }
}

TEST_F(ReferenceData, RanksAreLaidOutByTheRulesOnEveryMachine) {
  for (const json::object& line : lines_of("topologies/expected.jsonl")) {
    SCOPED_TRACE(std::string(line.at("file").as_string()));
    expect_sound_ranks(occupancy_of(machine(std::string(line.at("file").as_string()))));
  }
}

TEST_F(ReferenceData, TheFirstGpuIsNotNearTheFirstCores) {
  const Occupancy occupancy = occupancy_of(machine("trento-8gpu-tioga.xml"));
  EXPECT_EQ(answer(occupancy, "bnear=gpu:0,bunit=X"), "48-55,112-119");
  EXPECT_EQ(answer(occupancy, "bnear=rsmi0,bunit=X"), "48-55,112-119");
}

}  // namespace
}  // namespace bindd
