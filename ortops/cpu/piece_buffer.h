// Carries the values of pieces between the kernels and a pooled tensor.
#pragma once

#include "cpu/traverse.h"

namespace ortops::cpu {

struct PooledShape {
  int64_t rois;
  int64_t channels;
  int64_t bins;
  bool channels_last = false;  // Only for tensors of the type that is computed in.

  int64_t offset(int64_t roi, int64_t channel, int64_t bin) const {
    return channels_last ? (roi * bins + bin) * channels + channel
                         : (roi * channels + channel) * bins + bin;
  }
};

// A piece's values for a block's channels, as [bins, channels].
template <class T>
class PieceBuffer {
 public:
  // `output_bytes` is the size of an element of the tensor that it stores to, if any.
  PieceBuffer(Context& context, const PooledShape& shape, int64_t output_bytes = 0)
      : shape_(shape),
        // A smaller output stays in the cache for the next operator.
        streams_(!shape.channels_last &&
                 shape.rois * shape.channels * shape.bins * output_bytes > 8 << 20),
        values_(context, lesser<int64_t>(shape.bins, streams_ ? kStreamedBins : kPieceBins) *
                             round_up(lesser(shape.channels, kMaxBlockChannels), kMaxLanes)) {}
  PieceBuffer(const PieceBuffer&) = delete;
  PieceBuffer& operator=(const PieceBuffer&) = delete;
  ~PieceBuffer() { active_kernels().finish_streaming(); }

  template <class S>
  Matrix<T> rows(const Block<S>& block) const {
    const int64_t stride = round_up(block.channels, kMaxLanes);
    return {values_.get() + held_bins_ * stride, stride};
  }

  template <class Out, class S>
  void store(const Piece& piece, const Block<S>& block, Out* tensor) {
    const int64_t bins = held_bins_ + piece.bins;
    Out* const to =
        tensor + shape_.offset(piece.roi, block.first_channel, piece.first_bin - held_bins_);
    // Streaming gains only from whole cache lines, and so from long runs.
    held_bins_ = streams_ && piece.continues && bins < kStreamedBins ? bins : 0;
    if (held_bins_ > 0) return;
    const Matrix<const T> from{values_.get(), rows(block).stride};
    const int64_t run = bins == shape_.bins ? bins * block.channels : bins;
    if (shape_.channels_last) {
      if constexpr (std::is_same_v<Out, T>)
        kernels<T>().copy(from, {to, shape_.channels}, block.channels, bins);
    } else if (streams_ && run * int64_t{sizeof(Out)} >= 1024) {
      kernels<Out>().unpack_streaming(from, {to, shape_.bins}, block.channels, bins);
    } else {
      kernels<Out>().unpack(from, {to, shape_.bins}, block.channels, bins);
    }
  }

  template <class In, class S>
  void load(const Piece& piece, const Block<S>& block, const In* tensor) const {
    const In* const from = tensor + shape_.offset(piece.roi, block.first_channel, piece.first_bin);
    if (shape_.channels_last) {
      kernels<In>().copy({from, shape_.channels}, rows(block), block.channels, piece.bins);
    } else {
      kernels<In>().pack({from, shape_.bins}, rows(block), block.channels, piece.bins);
    }
  }

 private:
  PooledShape shape_;
  bool streams_;
  Scratch<T> values_;
  int64_t held_bins_ = 0;  // Of earlier pieces, which wait to be stored with this one.
};

}  // namespace ortops::cpu
