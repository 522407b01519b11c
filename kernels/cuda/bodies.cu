#include "kernels/array.hpp"
#include "kernels/cuda/bodies.hpp"
#include "kernels/cuda/launch.hpp"
#include "kernels/ordering.hpp"
#include "kernels/reduce.hpp"
#include "kernels/subgraph.hpp"

namespace stoker::kernels {

template <class Body>
void launch_body(Stream stream, std::int64_t count, const Body& body) {
  launch(stream, count, body);
}

template void launch_body(Stream, std::int64_t, const CountBelow&);
template void launch_body(Stream, std::int64_t, const CountPicks&);
template void launch_body(Stream, std::int64_t, const FindFirst&);
template void launch_body(Stream, std::int64_t, const FollowLinks&);
template void launch_body(Stream, std::int64_t, const IdKeys&);
template void launch_body(Stream, std::int64_t, const ListMarks&);
template void launch_body(Stream, std::int64_t, const MarkLast&);
template void launch_body(Stream, std::int64_t, const PickLinks&);
template void launch_body(Stream, std::int64_t, const Progression&);
template void launch_body(Stream, std::int64_t, const RandomKeys&);
template void launch_body(Stream, std::int64_t, const Reduce<1>&);
template void launch_body(Stream, std::int64_t, const Renumber&);
template void launch_body(Stream, std::int64_t, const ValueKeys&);

}  // namespace stoker::kernels
