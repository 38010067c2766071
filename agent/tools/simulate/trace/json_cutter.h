// Cuts a JSON document into its jobs as the lines arrive, since a year's history is too large to
// parse at once. They are the objects at the top, in an array there, or in the array "jobs".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace bindd {

class JsonCutter {
 public:
  struct Piece {
    std::string text;
    int64_t line = 0;  // on which it begins
  };

  // Those that this line completes.
  std::vector<Piece> read(std::string_view line, int64_t number);
  // Its text is empty between jobs.
  const Piece& unfinished() const { return piece_; }

 private:
  void open(char bracket, int64_t number);

  Piece piece_;
  std::string brackets_;    // those that are open
  size_t piece_depth_ = 0;  // how many lie outside the piece
  std::string last_string_;
  bool in_jobs_ = false;
};

}  // namespace bindd
