// The general registers, and how the size of an instruction depends on which of them it names. These are estimates.

#pragma once

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/TargetParser/Triple.h>

// A general register, by its place in the palette.
using Colour = uint8_t;
constexpr unsigned MostColours = 32;
constexpr Colour NoColour = MostColours;
// One bit for each.
using ColourSet = uint32_t;

struct Operand {
  // A web, or else a fixed colour.
  int WebNumber;
  Colour Fixed;
  // The colours in which it makes the instruction take its long form, or one byte more besides.
  ColourSet Widens, Lengthens;
  // Those that it should have only if nothing else is free.
  ColourSet Spoils;
};

// What an instruction's size depends on.
struct Sized {
  llvm::SmallVector<Operand, 3> Operands;
  // What it costs if the first two operands differ, and if any operand widens it.
  uint8_t IfApart = 0, IfWide = 0;
  bool IsCopy = false;
};

class Palette {
public:
  // In the order in which the callee-saved ones are to be taken.
  llvm::SmallVector<llvm::MCRegister, MostColours> Colours;
  // For each physical register, the colour that it is a part of.
  std::vector<Colour> ColourOf;

  explicit Palette(const llvm::MachineFunction &MF);

  // WebOf has the number of each virtual register's web, or -1.
  Sized size(const llvm::MachineInstr &Inst, llvm::ArrayRef<int> WebOf) const;

private:
  llvm::Triple Target;
  // Sets of colours that take more to encode, and x86-64's scratch register.
  ColourSet Extended, WithoutByte, NeedDisplacement, NeedIndex, Scratch;
};
