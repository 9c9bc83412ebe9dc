#include "memory.hpp"

#include <cstdlib>

#include "pairs.hpp"
#include "status.hpp"

namespace plait::ort {
namespace {

void* allocate_aligned(Allocator* /*self*/, size_t bytes) {
  constexpr size_t cache_line = 64;
  void* memory = nullptr;
  return bytes > 0 && posix_memalign(&memory, cache_line, bytes) == 0 ? memory : nullptr;
}

void free_aligned(Allocator* /*self*/, void* memory) { std::free(memory); }
const MemoryInfo* describe_allocator(const Allocator* /*self*/) { return &host_memory(); }

/// Every allocator that the library hands out is this one, so it outlives whatever it has allocated.
constinit Allocator default_allocator{.version = api_version,
                                      .allocate = allocate_aligned,
                                      .free = free_aligned,
                                      .info = describe_allocator,
                                      .reserve = allocate_aligned};

/// Its name is short enough to own no memory, so it serves during exit too.
const MemoryInfo host{};  // NOLINT(bugprone-throwing-static-initialization)

}  // namespace

const MemoryInfo& host_memory() { return host; }

void require_host(const MemoryInfo& memory) {
  expect<ErrorCode::not_implemented>(memory.device == DeviceKind::cpu,
                                     "the memory is '{}'; plait keeps onnxruntime's values only in 'Cpu'",
                                     memory.name);
}

void* allocate_bytes(Allocator& allocator, size_t bytes) {
  if (bytes == 0) return nullptr;
  void* const memory = allocator.allocate(&allocator, bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

Allocated<char> copy_text(Allocator& allocator, std::string_view text) {
  Allocated<char> copy = allocate<char>(allocator, text.size() + 1);
  copy.get()[text.copy(copy.get(), text.size())] = '\0';
  return copy;
}

void CreateMemoryInfo(Text name, AllocatorKind allocator, int id, MemoryKind kind, MemoryInfo*& memory) {
  const bool is_host = name == "Cpu" || name == "CpuAligned4K";
  memory =
      new MemoryInfo{std::string(name), allocator, id, kind, is_host ? DeviceKind::cpu : DeviceKind::gpu};
}

void CreateMemoryInfo_V2(Text name, DeviceKind device, uint32_t vendor, int32_t id,
                         DeviceMemoryKind device_memory, size_t /*alignment*/, AllocatorKind allocator,
                         MemoryInfo*& memory) {
  memory =
      new MemoryInfo{std::string(name), allocator, id, MemoryKind::standard, device, device_memory, vendor};
}

void CreateCpuMemoryInfo(AllocatorKind allocator, MemoryKind kind, MemoryInfo*& memory) {
  CreateMemoryInfo("Cpu", allocator, 0, kind, memory);
}

void CompareMemoryInfo(const MemoryInfo& first, const MemoryInfo& second, int& result) {
  MemoryInfo alike = second;
  alike.allocator = first.allocator;
  result = first == alike ? 0 : -1;
}

void MemoryInfoGetName(const MemoryInfo& memory, const char*& name) { name = memory.name.c_str(); }
void MemoryInfoGetId(const MemoryInfo& memory, int& id) { id = memory.id; }
void MemoryInfoGetMemType(const MemoryInfo& memory, MemoryKind& kind) { kind = memory.kind; }
void MemoryInfoGetType(const MemoryInfo& memory, AllocatorKind& kind) { kind = memory.allocator; }
void MemoryInfoGetDeviceType(const MemoryInfo* memory, DeviceKind* device) { *device = memory->device; }
DeviceMemoryKind MemoryInfoGetDeviceMemType(const MemoryInfo* memory) { return memory->device_memory; }
uint32_t MemoryInfoGetVendorId(const MemoryInfo* memory) { return memory->vendor; }

void AllocatorAlloc(Allocator& allocator, size_t bytes, void*& memory) {
  memory = allocate_bytes(allocator, bytes);
}
void AllocatorFree(Allocator& allocator, void* memory) { allocator.free(&allocator, memory); }
void AllocatorGetInfo(const Allocator& allocator, const MemoryInfo*& memory) {
  memory = allocator.info(&allocator);
}
void AllocatorGetStats(const Allocator& /*allocator*/, Pairs*& statistics) { statistics = new Pairs; }
void GetAllocatorWithDefaultOptions(Allocator*& allocator) { allocator = &default_allocator; }

void CreateAllocator(const Session& /*session*/, const MemoryInfo& memory, Allocator*& allocator) {
  require_host(memory);
  allocator = &default_allocator;
}

void GetSharedAllocator(Env& /*env*/, const MemoryInfo& memory, Allocator*& allocator) {
  allocator = memory.device == DeviceKind::cpu ? &default_allocator : nullptr;
}

// plait plans each run's memory ahead, so no arena grows by a strategy.
void CreateArenaCfg(size_t /*most*/, int /*strategy*/, int /*first*/, int /*waste*/,
                    ArenaSettings*& settings) {
  settings = new ArenaSettings;
}

void CreateArenaCfgV2(Names /*keys*/, const size_t* /*values*/, size_t /*count*/, ArenaSettings*& settings) {
  settings = new ArenaSettings;
}

}  // namespace plait::ort
