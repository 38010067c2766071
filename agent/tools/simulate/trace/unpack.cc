#include <archive.h>
#include <archive_entry.h>

#include <cerrno>
#include <memory>

#include "agent/base/text.h"
#include "agent/tools/simulate/trace/reader.h"

namespace bindd {
namespace {

Error unpacking_failure(archive* file) {
  errno = archive_errno(file);
  if (errno == EISDIR || errno == EIO)
    return errno_error(ErrorKind::kInvalid, "cannot read the file");
  const char* why = archive_error_string(file);
  return invalid(
      fmt::format("cannot unpack the file: {}", why != nullptr ? why : "it is cut short"));
}

Result<bool> find_next_member(archive* file) {
  while (true) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(file, &entry);
    if (status == ARCHIVE_EOF) return false;
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return unpacking_failure(file);
    if (archive_entry_filetype(entry) == AE_IFREG) return true;
  }
}

Result<std::string> next_bytes(archive* file) {
  for (int status = ARCHIVE_OK; status != ARCHIVE_EOF;) {
    const void* block = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    status = archive_read_data_block(file, &block, &size, &offset);
    // A wrong checksum is only a warning.
    if (status < ARCHIVE_OK) return unpacking_failure(file);
    if (size > 0) return std::string(static_cast<const char*>(block), size);
  }
  BINDD_ASSIGN(const bool has_more, find_next_member(file));
  if (!has_more) return std::string();
  return invalid(
      "the file is an archive of several files, or a workbook: unpack it, or save it as CSV");
}

}  // namespace

Result<LineReader::Source> unpack(int fd) {
  constexpr size_t kBlockSize = size_t{64} << 10;
  const std::shared_ptr<archive> file(archive_read_new(), archive_read_free);
  // Not all that libarchive knows: some of the others are text, or start programs.
  for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                             archive_read_support_filter_xz, archive_read_support_filter_zstd,
                             archive_read_support_format_zip, archive_read_support_format_tar,
                             archive_read_support_format_raw, archive_read_support_format_empty}) {
    support(file.get());
  }
  if (archive_read_open_fd(file.get(), fd, kBlockSize) != ARCHIVE_OK)
    return unpacking_failure(file.get());
  BINDD_ASSIGN(const bool has_member, find_next_member(file.get()));
  if (!has_member) return invalid("the file has no jobs");
  return LineReader::Source([file] { return next_bytes(file.get()); });
}

}  // namespace bindd
