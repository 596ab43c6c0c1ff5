// Carries the values of pieces between the kernels and a pooled tensor.
#pragma once

#include "cpu/cost_model.h"
#include "cpu/engine/schedule.h"

namespace ortops::cpu {

struct PooledShape {
  int64_t items;
  int64_t channels;
  int64_t bins;
  bool channels_last = false;

  int64_t size() const { return items * channels * bins; }
  int64_t offset(int64_t item, int64_t channel, int64_t bin) const {
    return channels_last ? (item * bins + bin) * channels + channel
                         : (item * channels + channel) * bins + bin;
  }
};

// A piece's values for a block's channels, as [bins, channels].
template <class T>
class PieceBuffer {
 public:
  // `output_bytes` is the size of an element of the tensor that it stores to, if any.
  PieceBuffer(Context& context, const PooledShape& shape, int64_t output_bytes = 0)
      : shape_(shape),
        streams_(!shape.channels_last && output_bytes > 0 &&
                 prefers(Strategy::kStreaming,
                         double(shape.size() * output_bytes) > costs().streamed_bytes)),
        values_(context, lesser<int64_t>(shape.bins, streams_ ? kStreamedBins : kPieceBins) *
                             round_up(lesser(shape.channels, kMaxBlockChannels), kMaxLanes)) {}
  PieceBuffer(const PieceBuffer&) = delete;
  PieceBuffer& operator=(const PieceBuffer&) = delete;
  ~PieceBuffer() { moves<T>().finish_streaming(); }

  Matrix<T> rows(int64_t channels) const {
    const int64_t stride = round_up(channels, kMaxLanes);
    return {values_.get() + held_bins_ * stride, stride};
  }

  template <class Out, class B>
  void store(const Piece& piece, const Block<B>& block, Out* tensor) {
    const int64_t bins = held_bins_ + piece.bins;
    Out* const to =
        tensor + shape_.offset(piece.item, block.first_channel, piece.first_bin - held_bins_);
    // Streaming gains only from whole cache lines, and so from long runs.
    held_bins_ = streams_ && piece.continues && bins < kStreamedBins ? bins : 0;
    if (held_bins_ > 0) return;
    const Matrix<const T> from{values_.get(), rows(block.channels).stride};
    const int64_t run = bins == shape_.bins ? bins * block.channels : bins;
    if (shape_.channels_last) {
      moves<Out>().copy_out(from, {to, shape_.channels}, block.channels, bins);
    } else if (streams_ && prefers(Strategy::kStreaming,
                                   double(run * sizeof(Out)) >= costs().streamed_run_bytes)) {
      note(Strategy::kStreaming);
      moves<Out>().unpack_streaming(from, {to, shape_.bins}, block.channels, bins);
    } else {
      moves<Out>().unpack(from, {to, shape_.bins}, block.channels, bins);
    }
  }

  template <class In>
  void load(const Piece& piece, const Block<T>& block, const In* tensor) const {
    const In* const from = tensor + shape_.offset(piece.item, block.first_channel, piece.first_bin);
    if (shape_.channels_last) {
      moves<In>().copy_in({from, shape_.channels}, rows(block.channels), block.channels,
                          piece.bins);
    } else {
      moves<In>().pack({from, shape_.bins}, rows(block.channels), block.channels, piece.bins);
    }
  }

 private:
  PooledShape shape_;
  bool streams_;
  Scratch<T> values_;
  int64_t held_bins_ = 0;  // Of earlier pieces, which wait to be stored with this one.
};

}  // namespace ortops::cpu
