#include "cgroup/device_program.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <span>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/enforce/hierarchy.h"

namespace bindd {
namespace {

// Writes the program. Every jump goes forward, over a number of instructions.
class DeviceAssembler {
 public:
  explicit DeviceAssembler(const DeviceRules& rules) {
    emit(BPF_ALU64 | BPF_MOV | BPF_X, kContext, BPF_REG_1);
    allow_all_but_opening_a_character_device();
    load_device();
    for (size_t left = rules.denied.size(); const dev_t device : rules.denied)
      skip_if(BPF_JEQ, kDevice, packed(device), --left + kVerdictSize);
    verdict(true);
    // The verifier would otherwise walk the passes once for each device that leads here.
    load_device();
    for (const DevicePass& pass : rules.passes) add_pass(pass);
    verdict(false);
  }

  std::span<const bpf_insn> code() const { return code_; }

 private:
  // A call of a helper keeps these registers.
  static constexpr int kContext = BPF_REG_6;
  static constexpr int kDevice = BPF_REG_7;
  static constexpr size_t kVerdictSize = 2;
  static constexpr int kMinorBits = 20;

  static uint32_t packed(dev_t device) { return major(device) << kMinorBits | minor(device); }

  void emit(int code, int target = 0, int source = 0, size_t offset = 0, uint32_t value = 0) {
    bpf_insn& instruction = code_.emplace_back();
    instruction.code = code;
    instruction.dst_reg = target;
    instruction.src_reg = source;
    instruction.off = static_cast<int16_t>(offset);
    instruction.imm = static_cast<int32_t>(value);
  }
  void load(int target, size_t field) { emit(BPF_LDX | BPF_MEM | BPF_W, target, kContext, field); }
  void compute(int operation, int target, uint32_t value) {
    emit(BPF_ALU | operation | BPF_K, target, 0, 0, value);
  }
  void skip_if(int test, int tested, uint32_t value, size_t count) {
    emit(BPF_JMP32 | test | BPF_K, tested, 0, count, value);
  }
  void call(bpf_func_id helper) { emit(BPF_JMP | BPF_CALL, 0, 0, 0, helper); }
  void verdict(bool allows) {
    compute(BPF_MOV, BPF_REG_0, allows ? 1 : 0);
    emit(BPF_JMP | BPF_EXIT);
  }

  // A job may still ask whether a node exists, and NVIDIA's tools may still make one.
  void allow_all_but_opening_a_character_device() {
    constexpr uint32_t kOpening = (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE) << 16;
    load(BPF_REG_2, offsetof(bpf_cgroup_dev_ctx, access_type));
    for (const uint32_t bits : {kOpening, uint32_t{BPF_DEVCG_DEV_CHAR}}) {
      skip_if(BPF_JSET, BPF_REG_2, bits, kVerdictSize);
      verdict(true);
    }
  }

  void load_device() {
    load(kDevice, offsetof(bpf_cgroup_dev_ctx, major));
    compute(BPF_LSH, kDevice, kMinorBits);
    load(BPF_REG_2, offsetof(bpf_cgroup_dev_ctx, minor));
    emit(BPF_ALU | BPF_OR | BPF_X, kDevice, BPF_REG_2);
  }

  void add_pass(const DevicePass& pass) {
    const size_t size = pass.devices ? pass.devices->size() * (1 + kVerdictSize) : kVerdictSize;
    if (pass.cgroup) {
      compute(BPF_MOV, BPF_REG_1, pass.cgroup->depth);
      call(BPF_FUNC_get_current_ancestor_cgroup_id);
      // A constant of 64 bits takes two instructions.
      emit(BPF_LD | BPF_DW, BPF_REG_2, 0, 0, static_cast<uint32_t>(pass.cgroup->id));
      emit(0, 0, 0, 0, static_cast<uint32_t>(pass.cgroup->id >> 32));
      emit(BPF_JMP | BPF_JNE | BPF_X, BPF_REG_0, BPF_REG_2, size);
    } else {
      call(BPF_FUNC_get_current_uid_gid);  // The user is in the lower half.
      skip_if(BPF_JNE, BPF_REG_0, pass.user, size);
    }
    if (!pass.devices) return verdict(true);
    for (const dev_t device : *pass.devices) {
      skip_if(BPF_JNE, kDevice, packed(device), kVerdictSize);
      verdict(true);
    }
  }

  std::vector<bpf_insn> code_;
};

// The kernel refuses a call in which any unused byte is not zero.
int call_bpf(bpf_cmd command, bpf_attr& call, const auto& fill) {
  std::memset(&call, 0, sizeof call);
  fill();
  return static_cast<int>(syscall(SYS_bpf, command, &call, sizeof call));
}

UniqueFd load_program(std::string_view name, const DeviceRules& rules) {
  const DeviceAssembler assembler(rules);
  bpf_attr call;
  return UniqueFd(call_bpf(BPF_PROG_LOAD, call, [&] {
    call.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    call.insns = reinterpret_cast<uintptr_t>(assembler.code().data());
    call.insn_cnt = assembler.code().size();
    call.license = reinterpret_cast<uintptr_t>("Apache-2.0");
    name.copy(call.prog_name, sizeof call.prog_name - 1);
  }));
}

UniqueFd open_program(uint32_t id) {
  bpf_attr call;
  return UniqueFd(call_bpf(BPF_PROG_GET_FD_BY_ID, call, [&] { call.prog_id = id; }));
}

// `command` attaches or detaches.
bool change_programs(bpf_cmd command, const UniqueFd& cgroup, const UniqueFd& program) {
  bpf_attr call;
  return call_bpf(command, call, [&] {
           call.target_fd = cgroup.get();
           call.attach_bpf_fd = program.get();
           call.attach_type = BPF_CGROUP_DEVICE;
           call.attach_flags = command == BPF_PROG_ATTACH ? BPF_F_ALLOW_MULTI : 0;
         }) == 0;
}

// The device programs on the cgroup itself.
struct OwnPrograms {
  explicit OwnPrograms(const std::string& directory)
      : cgroup(open(directory.c_str(), O_RDONLY | O_CLOEXEC)) {
    std::array<uint32_t, 64> found;  // The kernel allows no more on one cgroup.
    bpf_attr call;
    const int status = call_bpf(BPF_PROG_QUERY, call, [&] {
      call.query.target_fd = cgroup.get();
      call.query.attach_type = BPF_CGROUP_DEVICE;
      call.query.prog_ids = reinterpret_cast<uintptr_t>(found.data());
      call.query.prog_cnt = found.size();
    });
    if (status != 0) return;
    ids.assign(found.begin(), found.begin() + call.query.prog_cnt);
    yield_to_children = !ids.empty() && (call.query.attach_flags & BPF_F_ALLOW_MULTI) == 0;
  }

  Result<> detach(std::string_view name) const {
    for (const uint32_t id : ids) {
      if (name_of_program(id) == name &&
          !change_programs(BPF_PROG_DETACH, cgroup, open_program(id)))
        return errno_error(ErrorKind::kEnforcement, "cannot detach a BPF program");
    }
    return Done{};
  }

  UniqueFd cgroup;
  std::vector<uint32_t> ids;
  bool yield_to_children = false;
};

}  // namespace

Result<> attach_device_program(const std::string& directory, std::string_view name,
                               const DeviceRules& rules) {
  for (std::string at = directory; exists(at + "/cgroup.procs"); at = parent_of(at)) {
    if (!OwnPrograms(at).yield_to_children) continue;
    return Error{ErrorKind::kEnforcement,
                 fmt::format("the agent's BPF program would replace the one on {}", printable(at))};
  }
  const OwnPrograms earlier(directory);
  const UniqueFd program = load_program(name, rules);
  if (!program) {
    return errno_error(
        ErrorKind::kEnforcement,
        "cannot load a BPF program, which needs CAP_SYS_ADMIN and the bpf system call");
  }
  if (change_programs(BPF_PROG_ATTACH, earlier.cgroup, program)) return earlier.detach(name);
  return errno_error(ErrorKind::kEnforcement,
                     "cannot attach a BPF program to " + printable(directory));
}

Result<> detach_device_program(const std::string& directory, std::string_view name) {
  return OwnPrograms(directory).detach(name);
}

bool has_device_program(const std::string& directory, std::string_view name) {
  return std::ranges::any_of(OwnPrograms(directory).ids,
                             [&](uint32_t id) { return name_of_program(id) == name; });
}

std::string name_of_program(uint32_t id) {
  const UniqueFd program = open_program(id);
  bpf_prog_info info;
  std::memset(&info, 0, sizeof info);
  bpf_attr call;
  call_bpf(BPF_OBJ_GET_INFO_BY_FD, call, [&] {
    call.info.bpf_fd = program.get();
    call.info.info_len = sizeof info;
    call.info.info = reinterpret_cast<uintptr_t>(&info);
  });
  return info.name;
}

}  // namespace bindd
