// Inserts snippets into a method, and moves all that names a place in its code.
//
//   entry | before 0 | instruction 0 | after 0 | before 1 | instruction 1 | ... | handlers
//           ^ a jump to 0 lands here             ^ a jump to 1 lands here
//
// Every snippet must leave the operand stack and the method's own locals as it found them. Then the
// existing frames still hold, and no class has to be loaded to compute new ones.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "agent/jvm/instrument/classfile/code.hpp"
#include "agent/jvm/instrument/classfile/snippet.hpp"

namespace tailfin::classfile {

class CodeEditor {
 public:
  CodeEditor(ClassFile& file, Method& method);

  // Unless it is empty, nothing else may be called.
  Problem problem() const { return problem_; }
  const ClassFile& file() const { return file_; }
  const Method& method() const { return method_; }
  const Code& code() const { return code_; }

  // Before any snippet is asked for. The new code has the same locals and operand stack.
  void Replace(Code code) { code_ = std::move(code); }

  // Gives the slot of a new local that lasts for the whole call. The entry snippet must set it.
  uint32_t AddLocal(std::string_view descriptor);
  // Gives the first of new slots that hold their values only within one snippet.
  uint32_t AddScratch(uint32_t slots);

  // Runs once, outside every handler, even if the method jumps back to its first instruction.
  Snippet& AtEntry() { return entry_; }
  // Runs however the instruction is reached.
  Snippet& Before(uint32_t index) { return before_.try_emplace(index, file_.pool()).first->second; }
  // Runs if the instruction falls through to the next.
  Snippet& After(uint32_t index) { return after_.try_emplace(index, file_.pool()).first->second; }
  // Runs, with the exception on the stack, when one from `ranges` is about to leave the method. It
  // can use added locals only. In a constructor, `this` must be initialized in all of the ranges or
  // in none.
  Snippet& OnException(std::vector<Range> ranges, bool is_this_initialized = true);

  // Sets the method's new code, unless there is a problem.
  Problem Commit();

 private:
  struct AddedHandler {
    std::vector<Range> ranges;
    bool is_this_initialized;
    Snippet snippet;
    uint32_t offset = 0;
  };
  struct AddedLocal {
    uint32_t slot;
    FrameType type;
  };

  uint32_t LayOut();
  bool PutInstruction(std::string& out, uint32_t index) const;
  Problem PutInstructions(std::string& out) const;
  Problem PutHandlers(std::string& out) const;
  std::string WriteDebugTable(const DebugTable& table) const;
  Problem MoveFrames(std::vector<Frame>& frames);
  bool AppendAddedLocals(FrameTypes& locals) const;
  uint32_t MaxStack() const;

  ClassFile& file_;
  Method& method_;
  const size_t earlier_refusals_;
  Code code_;
  Problem problem_;
  uint32_t max_locals_;

  std::vector<AddedLocal> added_locals_;
  Snippet entry_;
  std::map<uint32_t, Snippet> before_, after_;
  std::deque<AddedHandler> added_handlers_;

  // New offsets by index: where a jump lands, with the end of the code last, and the opcode itself.
  std::vector<uint32_t> landings_, opcodes_;
};

}  // namespace tailfin::classfile
