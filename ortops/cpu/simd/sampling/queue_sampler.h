// Samples a map in place, with one bin in each lane: for channels too few to fill a vector,
// and for samples too few to pay for a transpose.
#pragma once

#include "cpu/simd/sampling/taps.h"

namespace ortops::cpu::ORTOPS_ISA {

// Planes that are a power of two apart compete for the same few sets of L1.
constexpr int kQueueChannels = 8;
constexpr int64_t kQueueRoom = BinQueue<float>::kRoom;

// One sample of each bin in a vector.
class LaneSamples {
 public:
  using V = Vec<float>;
  using Mask = xsimd::batch_bool<float>;

  ORTOPS_INLINE Mask place(const SampledMap<float>& map, Point<V> point, Vec<uint32_t> origins) {
    const AxisTaps<V> column = map.x.locate(point.x);
    const AxisTaps<V> row = map.y.locate(point.y);
    // A pair of pixels may not start in the last column.
    const Vec<uint32_t> low = offsets_of(column.low, 1);
    const Vec<uint32_t> left = xsimd::min(low, Vec<uint32_t>(map.index.row_step - 2));
    in_last_column_ = xsimd::batch_bool_cast<float>(left != low);
    store(top_, origins + left + offsets_of(row.low, map.index.row_step));
    store(bottom_, origins + left + offsets_of(row.high, map.index.row_step));
    low_weight_ = {column.low_weight, row.low_weight};
    high_weight_ = {column.high_weight, row.high_weight};
    return inside_ = map.contain(point);
  }

  // 0 off the map.
  template <class S>
  ORTOPS_INLINE V read(const S* channel) const {
    const auto along_row = [&](const uint32_t* offsets) ORTOPS_LAMBDA {
      const Pairs pixels = load_pairs(channel, offsets);
      const V low = xsimd::select(in_last_column_, pixels.second, pixels.first);
      const V high = xsimd::select(high_weight_.x > 0, pixels.second, low);
      return xsimd::fma(high, high_weight_.x, low * low_weight_.x);
    };
    const V value = xsimd::fma(along_row(bottom_), high_weight_.y, along_row(top_) * low_weight_.y);
    return xsimd::select(inside_, value, V(0));
  }

  int first_bin;
  bool ends_row;
  Mask exists;  // Bins differ in their numbers of samples.

 private:
  Mask inside_;
  Mask in_last_column_;
  Point<V> low_weight_;
  Point<V> high_weight_;
  uint32_t top_[kLanes<float>];
  uint32_t bottom_[kLanes<float>];
};

// Samples are placed in batches, and then read. Doing both at once is one long chain of latencies.
constexpr int kSampleBatch = 16;

ORTOPS_INLINE Vec<float> empty_row(bool takes_max) {
  return {takes_max ? max_seed<float>(false) : 0};
}

// A row of a bin's samples is summed apart, in `rows`, so that rounding errors stay small.
template <class S>
void read_batch(const LaneSamples* batch, int count, const InPlaceMap<S>& job, Vec<float>* rows,
                float* totals) {
  using V = Vec<float>;
  specialise(job.reduction == Reduction::kMax, [&](auto takes_max) {
    const auto join = [&](V value, V total) ORTOPS_LAMBDA {
      return takes_max ? greater(total, value) : total + value;
    };
    for (int64_t c = 0; c < job.planes.channels; ++c) {
      const S* channel = job.planes.x.data + c * job.planes.x.stride;
      V row = rows[c];
      for (const LaneSamples* samples = batch; samples < batch + count; ++samples) {
        row = xsimd::select(samples->exists, join(samples->read(channel), row), row);
        if (!samples->ends_row) continue;
        float* const total = totals + c * kQueueRoom + samples->first_bin;
        store(total, join(row, load(total)));
        row = empty_row(takes_max);
      }
      rows[c] = row;
    }
  });
}

// Leaves each channel's sums or maxima in a row of `totals`, and what to multiply them by in
// `factors`.
template <class S>
void total_samples(const BinQueue<float>& queue, const InPlaceMap<S> job, float* totals,
                   float* factors) {
  using V = Vec<float>;
  const bool takes_max = job.reduction == Reduction::kMax;
  LaneSamples batch[kSampleBatch];
  int placed = 0;
  V rows[kQueueChannels];
  for (V& row : rows) row = empty_row(takes_max);
  for (int b = 0; b < queue.bins; b += kLanes<float>) {
    const auto in_queue = first_lanes<float>(queue.bins - b);
    const V u_count = xsimd::select(in_queue, load(queue.u.steps + b), V(0));
    const V v_count = xsimd::select(in_queue, load(queue.v.steps + b), V(0));
    const auto origins = select_index<float>(in_queue, load(queue.origins + b), Vec<uint32_t>(0));
    const Placement<V> placement{load(queue.cos + b), load(queue.sin + b), load(queue.cx + b),
                                 load(queue.cy + b)};
    const auto position = [&](const BinQueue<float>::Axis& axis, int q) ORTOPS_LAMBDA {
      return load(axis.starts + b) + within_bin(q, job.sampling.template phase_in_steps<float>(),
                                                load(axis.step + b), load(axis.steps + b));
    };
    for (int64_t c = 0; c < job.planes.channels; ++c) {
      store(totals + c * kQueueRoom + b, load(queue.seeds + b) + empty_row(takes_max));
    }
    V kept(0);
    const int columns = largest_lane(u_count, kMostInPlaceSamples);
    for (int p = 0; xsimd::any(v_count > float(p)); ++p) {
      const V v = position(queue.v, p);
      for (int q = 0; q < columns; ++q) {
        const V u = position(queue.u, q);
        LaneSamples& samples = batch[placed++];
        samples.first_bin = b;
        samples.ends_row = q + 1 == columns;
        samples.exists = v_count > float(p) && u_count > float(q);
        const auto inside = samples.place(job.map, placement(u, v), origins);
        kept += xsimd::select(samples.exists && inside, V(1), V(0));
        if (placed < kSampleBatch) continue;
        read_batch(batch, placed, job, rows, totals);
        placed = 0;
      }
    }
    store(factors + b,
          takes_max ? V(1) : mean_factor(job.sampling.border, u_count * v_count, kept));
  }
  read_batch(batch, placed, job, rows, totals);
}

template <class S>
void sample_queue(const BinQueue<float>& queue, const InPlaceMap<S>& whole) {
  alignas(64) float results[kQueueChannels * kQueueRoom];
  alignas(64) float factors[kQueueRoom];
  for (int64_t first = 0; first < whole.planes.channels; first += kQueueChannels) {
    const InPlaceMap<S> job{whole.planes.part(first, kQueueChannels), whole.map, whole.sampling,
                            whole.reduction};
    total_samples(queue, job, results, factors);
    for (float* row = results; row < results + job.planes.channels * kQueueRoom;
         row += kQueueRoom) {
      for (int b = 0; b < queue.bins; b += kLanes<float>) {
        store(row + b, load(row + b) * load(factors + b));
      }
    }
    const float* from = results;
    for (int index = 0; index < queue.run_count; ++index) {
      const auto [target, bins] = queue.runs[index];
      for (int64_t c = 0; c < job.planes.channels; ++c) {
        copy_run(from + c * kQueueRoom, job.planes.y.data + target + c * job.planes.y.stride, bins);
      }
      from += bins;
    }
  }
}

}  // namespace ortops::cpu::ORTOPS_ISA
