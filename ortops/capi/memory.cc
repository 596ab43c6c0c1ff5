#include "capi/memory.h"

#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace ortops::capi {
namespace {

constexpr size_t kSmallestKept = 1 << 20;
constexpr size_t kLargestKept = 32 << 20;

// Comes right before a block's bytes.
struct alignas(64) Header {
  size_t bytes;
};

struct Free {
  void operator()(Header* header) const {
    operator delete(header, std::align_val_t{alignof(Header)});
  }
};
using Block = std::unique_ptr<Header, Free>;

Block& kept_block() {
  thread_local Block block;
  return block;
}

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 2 << 20;
  if (bytes >= 2 * kHugePage && std::align(kHugePage, kHugePage, memory, bytes) != nullptr) {
    madvise(memory, bytes - bytes % kHugePage, MADV_HUGEPAGE);
  }
#endif
}

void* allocate_scratch(size_t bytes) {
  if (bytes >= kSmallestKept) {
    if (Block& kept = kept_block(); kept && kept->bytes >= bytes) return kept.release() + 1;
  }
  void* memory = operator new(sizeof(Header) + bytes, std::align_val_t{alignof(Header)});
  prefer_huge_pages(memory, bytes);
  return new (memory) Header{bytes} + 1;
}

void release_scratch(void* memory) noexcept {
  Block block(static_cast<Header*>(memory) - 1);
  if (block->bytes < kSmallestKept || block->bytes > kLargestKept) return;
  if (Block& kept = kept_block(); !kept || kept->bytes < block->bytes) kept.swap(block);
}

}  // namespace ortops::capi
