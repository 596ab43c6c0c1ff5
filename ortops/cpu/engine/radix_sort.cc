#include "cpu/engine/radix_sort.h"

#include <algorithm>
#include <numeric>

#include "core/scalar.h"

namespace ortops::cpu {
namespace {

constexpr size_t kMostInserted = 24;
// The counts of a digit stay in L1.
constexpr int kWidestDigit = 11;

void sort_by_insertion(Keyed* keys, size_t count) {
  for (size_t next = 1; next < count; ++next) {
    const Keyed item = keys[next];
    size_t at = next;
    for (; at > 0 && keys[at - 1].key > item.key; --at) keys[at] = keys[at - 1];
    keys[at] = item;
  }
}

}  // namespace

void sort_keys(Keyed* keys, size_t count, Keyed* spare) {
  if (count <= kMostInserted) return sort_by_insertion(keys, count);
  uint64_t differing = 0;
  for (size_t index = 0; index < count; ++index) differing |= keys[index].key ^ keys[0].key;
  if (differing == 0) return;
  const int bits = bit_width(differing);
  const int64_t passes = ceil_div(bits, lesser(bit_width(count), kWidestDigit));
  const auto width = int(ceil_div(bits, passes));
  const size_t digits = size_t{1} << width;

  Keyed* from = keys;
  size_t starts[1 << kWidestDigit];
  for (int shift = 0; shift < bits; shift += width) {
    const auto digit = [&](uint64_t key) { return key >> shift & (digits - 1); };
    if (digit(differing) == 0) continue;
    std::fill_n(starts, digits, 0);
    for (size_t index = 0; index < count; ++index) ++starts[digit(from[index].key)];
    std::exclusive_scan(starts, starts + digits, starts, size_t{0});
    for (size_t index = 0; index < count; ++index)
      spare[starts[digit(from[index].key)]++] = from[index];
    std::swap(from, spare);
  }
  if (from != keys) std::copy_n(from, count, keys);
}

}  // namespace ortops::cpu
