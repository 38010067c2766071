#include "agent/tools/simulate/trace/unpacker.h"

#include <archive.h>
#include <archive_entry.h>

#include <cerrno>

#include "agent/base/text.h"

namespace bindd {

Unpacker::Unpacker() : archive_(archive_read_new(), archive_read_free) {}

Result<Unpacker> Unpacker::open(int fd) {
  constexpr size_t kBlockSize = size_t{64} << 10;
  Unpacker unpacker;
  // Not all that libarchive knows: some of the others are text, or start programs.
  for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                             archive_read_support_filter_xz, archive_read_support_filter_zstd,
                             archive_read_support_format_zip, archive_read_support_format_tar,
                             archive_read_support_format_raw, archive_read_support_format_empty}) {
    support(unpacker.archive_.get());
  }
  if (archive_read_open_fd(unpacker.archive_.get(), fd, kBlockSize) != ARCHIVE_OK) {
    return unpacker.failure();
  }
  BINDD_ASSIGN(unpacker.has_file_, unpacker.next_file());
  return unpacker;
}

Result<std::string> Unpacker::read() {
  while (has_file_) {
    const void* block = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int status = archive_read_data_block(archive_.get(), &block, &size, &offset);
    // A wrong checksum is only a warning.
    if (status < ARCHIVE_OK) return failure();
    if (size > 0) return std::string(static_cast<const char*>(block), size);
    if (status != ARCHIVE_EOF) continue;
    BINDD_ASSIGN(has_file_, next_file());
    if (has_file_) {
      return invalid(
          "it is an archive of several files, or a workbook: unpack it, or save it as CSV");
    }
  }
  return std::string();
}

Result<bool> Unpacker::next_file() {
  while (true) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) return false;
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return failure();
    if (archive_entry_filetype(entry) == AE_IFREG) return true;
  }
}

Error Unpacker::failure() const {
  errno = archive_errno(archive_.get());
  if (errno == EISDIR || errno == EIO) return errno_error(ErrorKind::kInvalid, "cannot read it");
  const char* why = archive_error_string(archive_.get());
  return invalid(fmt::format("cannot unpack it: {}", why != nullptr ? why : "it is cut short"));
}

}  // namespace bindd
