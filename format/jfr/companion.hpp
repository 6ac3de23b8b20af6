// Other tools need each type name to have one layout in a file, and the JDK's names to have the
// JDK's. So each name gets one *public* layout. An event that does not have exactly that layout is
// written twice: whole, as an event of a *companion* type, and then as public copies.
//
//   companion{cpuTime: 30 ms, copies: 3}  public public public     one heavy sample
//   companion{cpuTime: 10 ms, copies: 1}  public                   an ordinary one
//                                         public                   another of 10 ms
//
// A public event that is no copy has the fields that it lacks from the last companion of its name
// in the chunk, if there is one. So a run of like events needs only one companion.
#pragma once

#include <cstddef>
#include <string_view>

namespace tailfin::jfr {

// Attributes in the metadata, which other readers ignore.

// Of a companion type: the id of the public type. The last field counts the copies that follow.
inline constexpr std::string_view kCopiesOfAttribute = "tailfinCopiesOf";
// Of a companion's field: its place in the public type, where it has the same bytes.
inline constexpr std::string_view kSharedAttribute = "tailfinShared";
// Of a companion type: neither it nor its copies were recorded. They are there for other readers.
inline constexpr std::string_view kAddedAttribute = "tailfinAdded";
// Of a structure's field: it is there because the JDK has it, and is blank.
inline constexpr std::string_view kPaddingAttribute = "tailfinPadding";
// Of an event type, with the name of a fact after it (format/model/type_facts.hpp).
inline constexpr std::string_view kFactAttribute = "tailfinFact.";

// Of the element "region": for the types that the chunk's jdk.ActiveSetting events name, and that
// had another id when they were recorded, "ID_IN_FILE RECORDED_ID "...
inline constexpr std::string_view kRecordedIdsAttribute = "tailfinRecordedIds";

// The fact of jdk.ActiveSetting that names the types which its events give by id: "ID NAME\n"...
inline constexpr std::string_view kTypeNamesFact = "typeNames";

inline constexpr std::string_view kCompanionLabelSuffix = " (Details)";
// A companion whose unshared fields take more bytes holds for no further event.
inline constexpr size_t kMaxRepeatedBytes = 4096;

}  // namespace tailfin::jfr
