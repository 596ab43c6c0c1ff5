// With thousands of small items, sorting by comparison would take longer than pooling them.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

namespace ortops::cpu {

struct Keyed {
  uint64_t key;
  size_t index;  // Before sorting.
};

// Keeps the order of items with equal keys. Returns the keys, in their new order.
template <class Item, class Key>
std::vector<Keyed> radix_sort(Item* items, size_t count, const Key& key_of) {
  std::vector<Keyed> keys(count);
  uint64_t differing = 0;
  for (size_t index = 0; index < count; ++index) {
    keys[index] = {key_of(items[index]), index};
    differing |= keys[index].key ^ keys[0].key;
  }
  std::vector<Keyed> sorted(count);
  for (int shift = 0; differing != 0; shift += 8, differing >>= 8) {
    std::array<size_t, 256> starts{};
    for (const Keyed& item : keys) ++starts[item.key >> shift & 255];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    for (const Keyed& item : keys) sorted[starts[item.key >> shift & 255]++] = item;
    keys.swap(sorted);
  }
  const std::vector<Item> unsorted(items, items + count);
  for (const Keyed& item : keys) *items++ = unsorted[item.index];
  return keys;
}

}  // namespace ortops::cpu
