// The formats of a trace. Each format only finds a job's fields, and row.h says what they mean.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/tools/simulate/trace/reader.h"

namespace bindd {

// In these formats each line is a record. A line of any other format is skipped with this reason.
inline constexpr std::string_view kNoRecord = "not a record in the file's format";
OrUnusable<Row> swf_record(std::string_view line);
OrUnusable<Row> pbs_record(std::string_view line);
OrUnusable<Row> gridengine_record(std::string_view line);

// If the present line begins its format, each reads the rest of the file and returns true.
bool read_json(TraceReader& in);
bool read_table(TraceReader& in);

// The cells of a line, without their quotes. A blank as the separator stands for any run of blanks.
std::vector<std::string> split_cells(std::string_view line, char separator);

// Grid Engine writes these fields between colons, or as JSON.
struct GridEngineJob {
  std::string job, task, submitted, started, ended, slots, parallel_task;

  OrUnusable<Row> row() const;
};

}  // namespace bindd
