// The words of a CpuSet: any number of them, of which the first few need no allocation.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

namespace bindd {

class WordVector {
 public:
  WordVector() = default;
  WordVector(const WordVector& other) { *this = other; }
  WordVector(WordVector&& other) noexcept { *this = std::move(other); }
  ~WordVector() = default;

  WordVector& operator=(const WordVector& other) {
    if (this == &other) return *this;
    size_ = 0;
    reserve(other.size_);
    std::copy_n(other.data_, other.size_, data_);
    size_ = other.size_;
    return *this;
  }
  WordVector& operator=(WordVector&& other) noexcept {
    if (this == &other) return *this;
    inline_ = other.inline_;
    heap_ = std::move(other.heap_);
    data_ = heap_ ? heap_.get() : inline_.data();
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, kInline);
    other.data_ = other.inline_.data();
    return *this;
  }

  int size() const { return size_; }
  uint64_t& operator[](int index) { return data_[index]; }
  std::span<uint64_t> all() { return {data_, static_cast<size_t>(size_)}; }

  // New words are zero.
  void resize(int size) {
    reserve(size);
    for (int index = size_; index < size; ++index) data_[index] = 0;
    size_ = size;
  }
  void prepend_zeros(int count) {
    resize(size_ + count);
    std::rotate(data_, data_ + size_ - count, data_ + size_);
  }

 private:
  // Enough for both threads of a core on a host of several hundred, however they are numbered.
  static constexpr int kInline = 6;

  void reserve(int size) {
    if (size <= capacity_) return;
    capacity_ = std::max(size, 2 * capacity_);
    auto larger = std::make_unique<uint64_t[]>(capacity_);
    std::copy_n(data_, size_, larger.get());
    heap_ = std::move(larger);
    data_ = heap_.get();
  }

  std::array<uint64_t, kInline> inline_{};
  std::unique_ptr<uint64_t[]> heap_;
  uint64_t* data_ = inline_.data();
  int size_ = 0;
  int capacity_ = kInline;
};

}  // namespace bindd
