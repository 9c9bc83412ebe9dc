// Places and the arena's layout against brute force.
#include "backends/common/place.hpp"
#include "plan/specialise/memory_plan.hpp"
#include "support/running.hpp"

namespace plait::testing {
namespace {

/// Where each element lies, counted in elements, for the elements in row-major order.
List offsets(const Place& place) {
  List all{place.address.offset / 4};
  for (size_t axis = 0; axis < place.rank(); ++axis) {
    List longer;
    for (const int64_t offset : all) {
      for (int64_t i = 0; i < place.shape[axis]; ++i) longer.push_back(offset + i * place.strides[axis]);
    }
    all = longer;
  }
  return all;
}

Axes some_order(Network& net, size_t rank) { return std::span<const int64_t>(net.permutation(rank)); }

/// Dense in some order, then perhaps with gaps, reversed or broadcast along one axis.
Place some_place(Network& net) {
  Place place{{0, 4000}, DataType::float32, Shape(net.between(1, 4))};
  for (int64_t& size : place.shape) size = net.between(1, 4);
  place.strides =
      strides_in_order(place.shape, net.one_in(2) ? row_major(place.rank()) : some_order(net, place.rank()));
  const int64_t axis = net.between(0, std::ssize(place.shape) - 1);
  if (net.one_in(2)) place.strides[axis] *= net.pick({-1, 0, 2});
  if (net.one_in(3)) place.shape[axis] = net.between(1, place.shape[axis]);
  return place;
}

/// The only strides that could give these offsets this shape.
Place fitted(const List& wanted, const Shape& shape) {
  Place place{{0, wanted[0] * 4}, DataType::float32, shape, dense_strides(shape)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    place.strides[axis] = shape[axis] > 1 ? wanted[place.strides[axis]] - wanted[0] : 0;
  }
  return place;
}

TEST(Place, ReshapesExactlyWhereStridesCan) {
  for_seeds(3000, [](Network& net) {
    const Place place = some_place(net);
    Shape target(net.between(1, 4), 1);
    for (int64_t rest = place.size(), factor = 0; rest > 1; rest /= factor) {
      factor = rest % 2 == 0 ? 2 : 3;
      target[net.between(0, std::ssize(target) - 1)] *= factor;
    }
    const List wanted = offsets(place);
    const auto view = place.reshaped(target);
    ASSERT_EQ(view.has_value(), offsets(fitted(wanted, target)) == wanted);
    EXPECT_EQ(offsets(view.value_or(place)), wanted);
  });
}

TEST(Place, FindsRowsExactlyWhereTheyAreEvenlySpaced) {
  for_seeds(3000, [](Network& net) {
    const Place place = some_place(net);
    const Order order = net.one_in(2) ? place.order() : some_order(net, place.rank());
    const List wanted = offsets(place.permuted(order));
    const int64_t columns = place.shape[order.back()], rows = place.size() / columns;
    Place matrix = fitted(wanted, {rows, columns});
    matrix.strides = {rows > 1 ? matrix.strides[0] : columns, 1};
    const bool has_rows = offsets(matrix) == wanted;
    EXPECT_EQ(place.row_stride(order), has_rows ? std::optional(matrix.strides[0]) : std::nullopt);
    EXPECT_EQ(place.is_dense(order), has_rows && matrix.strides[0] == columns);
  });
}

TEST(Place, IsDenseInItsOwnOrderIfInAny) {
  for_seeds(500, [](Network& net) {
    Place place = some_place(net);
    place.strides = strides_in_order(place.shape, some_order(net, place.rank()));
    EXPECT_TRUE(place.is_dense(place.order()));
  });
}

TEST(Place, SlicesAndBroadcastsByStrides) {
  const Place place{{0, 0}, DataType::float32, {2, 3}, {3, 1}};
  EXPECT_EQ(offsets(place.sliced(1, 2, 2, -2)), (List{2, 0, 5, 3}));
  EXPECT_EQ(offsets(place.sliced(0, 1, 1, INT64_MAX)), (List{3, 4, 5}));
  EXPECT_EQ(offsets(place.sliced(1, 1, 1).broadcast_to({2, 2, 2})), (List{1, 1, 4, 4, 1, 1, 4, 4}));
  EXPECT_TRUE(place.sliced(0, 1, 1).is_same(place.sliced(0, 1, 1, 2)));
  EXPECT_FALSE(place.sliced(1, 0, 2).is_same(place.sliced(1, 0, 2, 2)));
}

TEST(MemoryPlan, NeverOverlapsLiveBuffers) {
  for_seeds(300, [](Network& net) {
    std::vector<Allocation> allocations(net.between(1, 40));
    size_t time = 0;
    for (Allocation& allocation : allocations) {
      time += net.between(0, 1);
      allocation = {net.pick<int64_t>({0, 64, net.between(1, 2000)}), time,
                    time + net.pick({0, 1, 1, 3, 20})};
    }
    const int64_t top = plan_memory(allocations);
    for (const Allocation& a : allocations) {
      ASSERT_TRUE(a.offset >= 0 && a.offset % 64 == 0 && a.offset + a.bytes <= top);
      for (const Allocation* b = allocations.data(); b != &a; ++b) {
        ASSERT_TRUE(b->last < a.first || b->offset + b->bytes <= a.offset || a.offset + a.bytes <= b->offset);
      }
    }
  });
}

TEST(MemoryPlan, AChainTakesTurnsInTwoBuffers) {
  std::vector<Allocation> chain(50);
  for (size_t time = 0; time < chain.size(); ++time) chain[time] = {640, time, time + 1};
  EXPECT_EQ(plan_memory(chain), 2 * 640);
}

TEST(MemoryPlan, JoinsNeighbouringGaps) {
  Allocation allocations[] = {{64, 0, 1}, {64, 0, 2}, {64, 0, 0}, {64, 0, 9}, {192, 3, 3}};
  EXPECT_EQ(plan_memory(allocations), 256);
}

TEST(MemoryPlan, RefusesSizesThatOverflow) {
  Allocation allocations[] = {{INT64_MAX / 2, 0, 1}, {INT64_MAX / 2, 0, 1}};
  EXPECT_THROW(plan_memory(allocations), LimitError);
}

}  // namespace
}  // namespace plait::testing
