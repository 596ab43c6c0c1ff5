// With thousands of small items, sorting by comparison would take longer than working on them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ortops::cpu {

struct Keyed {
  uint64_t key;
  size_t index;  // Before sorting.
};

// Keeps the order of equal keys. `spare` has room for as many.
void sort_keys(Keyed* keys, size_t count, Keyed* spare);

// Keeps the order of items with equal keys. Returns the keys, in their new order.
template <class Item, class Key>
std::vector<Keyed> radix_sort(Item* items, size_t count, const Key& key_of) {
  std::vector<Keyed> keys(count);
  for (size_t index = 0; index < count; ++index) keys[index] = {key_of(items[index]), index};
  sort_keys(keys.data(), count, std::vector<Keyed>(count).data());
  const std::vector<Item> unsorted(items, items + count);
  for (const Keyed& item : keys) *items++ = unsorted[item.index];
  return keys;
}

}  // namespace ortops::cpu
