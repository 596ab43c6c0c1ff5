// Memory for hosts that have no arena. Large blocks come fresh from the system, and faulting in
// their pages can take several times as long as the operator.
#pragma once

#include <cstddef>

namespace ortops::capi {

// Asks for huge pages where the system has them, as NumPy does for its arrays.
void prefer_huge_pages(void* memory, size_t bytes);

// Aligned to 64 bytes. Each thread keeps one large block, of at most 32 MB, for its next request.
void* allocate_scratch(size_t bytes);
void release_scratch(void* memory) noexcept;

}  // namespace ortops::capi
