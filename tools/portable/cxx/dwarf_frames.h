// Steps from a frame to its caller's by .eh_frame.
#pragma once

#include "frame.h"

extern "C" uintptr_t __sotrim_strip_signature(uintptr_t);

namespace {

class DwarfStep {
  // The general registers, and then AArch64's d8 to d15.
  enum { GENERAL = 32, FIRST_FLOAT = 72, COLUMNS = GENERAL + 8, MOST_REMEMBERED = 4 };

  struct Rule {
    enum : uint8_t { SAME, UNDEFINED, AT_OFFSET, IS_OFFSET, IN_REGISTER } kind;
    int32_t operand;
  };

  struct Row {
    uintptr_t base, offset;
    // The last takes the rules of registers that no call preserves.
    Rule rules[COLUMNS + 1];
  };

  Row row = {}, initial = {}, remembered[MOST_REMEMBERED];
  unsigned depth = 0;
  uintptr_t code_factor, return_column;
  intptr_t data_factor;

  static unsigned column(uintptr_t number) {
    if (is_machine(EM_AARCH64) && number - FIRST_FLOAT < 8)
      return number - FIRST_FLOAT + GENERAL;
    return number < GENERAL ? number : COLUMNS;
  }

  // Applies the instructions that hold `distance` bytes into the function. It fails on DWARF's expressions, which
  // only frames of signal handlers and of scalable vectors have.
  bool run(Reader in, const uint8_t *end, uintptr_t distance, FrameFacts &facts) {
    for (uintptr_t reached = 0; in.at < end && reached <= distance;) {
      uint8_t code = in.byte(), embedded = code & 0x3f;
      auto next_rule = [&]() -> Rule & { return row.rules[column(code >= 0x40 ? embedded : in.uleb())]; };
      switch (code >= 0x40 ? code & 0xc0 : code) {
      case 0x00: // nop
      case 0x2d: // negate_ra_state: every return address is stripped
        break;
      case 0x40: // advance_loc
        reached += embedded * code_factor;
        break;
      case 0x02: // advance_loc1
        reached += in.byte() * code_factor;
        break;
      case 0x03: // advance_loc2
      case 0x04: // advance_loc4
        reached += in.number(code == 0x03 ? UDATA2 : UDATA4) * code_factor;
        break;
      case 0x80: // offset
      case 0x05: // offset_extended
      case 0x11: // offset_extended_sf
      case 0x14: // val_offset
      case 0x15: { // val_offset_sf
        Rule &rule = next_rule();
        rule.kind = code == 0x14 || code == 0x15 ? Rule::IS_OFFSET : Rule::AT_OFFSET;
        rule.operand = in.leb(code == 0x11 || code == 0x15) * data_factor;
        break;
      }
      case 0xc0: // restore
      case 0x06: { // restore_extended
        Rule &rule = next_rule();
        rule = initial.rules[&rule - row.rules];
        break;
      }
      case 0x07: // undefined
      case 0x08: // same_value
        next_rule().kind = code == 0x07 ? Rule::UNDEFINED : Rule::SAME;
        break;
      case 0x09: { // register
        Rule &rule = next_rule();
        rule = {Rule::IN_REGISTER, (int32_t)in.uleb()};
        if (rule.operand >= GENERAL)
          return false;
        break;
      }
      case 0x0a: // remember_state
        if (depth == MOST_REMEMBERED)
          return false;
        remembered[depth++] = row;
        break;
      case 0x0b: // restore_state
        if (!depth)
          return false;
        row = remembered[--depth];
        break;
      case 0x0d: // def_cfa_register
        row.base = in.uleb();
        break;
      case 0x0c: // def_cfa
      case 0x12: // def_cfa_sf
        row.base = in.uleb();
        [[fallthrough]];
      case 0x0e: // def_cfa_offset
      case 0x13: // def_cfa_offset_sf
        row.offset = code >= 0x12 ? in.sleb() * data_factor : in.uleb();
        break;
      case 0x2e: // GNU_args_size
        facts.arguments = in.uleb();
        break;
      default:
        return false;
      }
    }
    return true;
  }

  // The FDE that starts last at or before the call.
  static const uint8_t *search(const uint8_t *index, uintptr_t call) {
    if (index[0] != 1 || index[2] == OMITTED || index[3] != (DATA_RELATIVE | SDATA4))
      return nullptr;
    Reader in{index + 4};
    in.number(index[1]);
    uintptr_t low = 0, high = in.number(index[2]);
    auto field = [&](uintptr_t number) { return index + Reader{in.at + 4 * number}.fixed<int32_t>(); };
    while (low < high) {
      uintptr_t middle = (low + high) / 2;
      if ((uintptr_t)field(2 * middle) <= call)
        low = middle + 1;
      else
        high = middle;
    }
    return low ? field(2 * low - 1) : nullptr;
  }

  static const uint8_t *end_of(const uint8_t *record) { return record + 4 + Reader{record}.fixed<uint32_t>(); }

  bool find_row(const uint8_t *fde, uintptr_t call, FrameFacts &facts) {
    Reader own{fde + 4};
    const uint8_t *cie = fde + 4 - own.fixed<uint32_t>();
    const char *augmentation = (const char *)cie + 9;
    if (*augmentation != 'z')
      return false;
    Reader shared{(const uint8_t *)augmentation + strlen(augmentation) + 1};
    code_factor = shared.uleb(), data_factor = shared.sleb(), return_column = shared.byte();
    uintptr_t length = shared.uleb();
    Reader shared_rules{shared.at + length};
    uint8_t address_encoding = NATURAL, table_encoding = OMITTED;
    while (*++augmentation) {
      if (*augmentation == 'R')
        address_encoding = shared.byte();
      else if (*augmentation == 'L')
        table_encoding = shared.byte();
      else if (*augmentation == 'P')
        shared.number(shared.byte());
      else if (*augmentation == 'S')
        return false;
    }

    facts.function = own.pointer(address_encoding);
    if (call - facts.function >= own.number(address_encoding))
      return false;
    length = own.uleb();
    Reader own_rules{own.at + length};
    if (table_encoding != OMITTED)
      facts.exception_table = (const uint8_t *)own.pointer(table_encoding);
    if (!run(shared_rules, end_of(cie), 0, facts))
      return false;
    initial = row;
    return run(own_rules, end_of(fde), call - facts.function, facts);
  }

public:
  // `index` is the .eh_frame_hdr of the frame's file.
  bool step(const uint8_t *index, const Registers &frame, FrameFacts &facts, Registers &caller) {
    const uint8_t *fde = search(index, frame.call());
    if (!fde || !find_row(fde, frame.call(), facts) || row.base >= GENERAL || return_column >= GENERAL)
      return false;
    uintptr_t cfa = frame.general[row.base] + row.offset;
    caller = frame;
    caller.sp() = cfa;
    for (unsigned number = 0; number < (is_machine(EM_AARCH64) ? COLUMNS : GENERAL); number++) {
      auto [kind, operand] = row.rules[number];
      uintptr_t &value = number < GENERAL ? caller.general[number] : (uintptr_t &)caller.floats[number - GENERAL];
      if (kind == Rule::AT_OFFSET)
        value = *(const uintptr_t *)(cfa + operand);
      else if (kind != Rule::SAME)
        value = kind == Rule::IS_OFFSET ? cfa + operand : kind == Rule::IN_REGISTER ? frame.general[operand] : 0;
    }
    caller.pc = caller.general[return_column];
    if (is_machine(EM_AARCH64))
      caller.pc = __sotrim_strip_signature(caller.pc);
    return true;
  }
};

} // namespace
