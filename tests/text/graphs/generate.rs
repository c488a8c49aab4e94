//! Makes a random library that always comes to an end, and that repeats itself enough to share.

use fastrand::Rng;

use super::print::Machine;
use super::shape::*;
use crate::execution::THROWER;

/// A function calls only those of later layers.
const LAYERS: usize = 4;
const FUNCTIONS_A_LAYER: usize = 4;
const PHRASES: u64 = 6;

pub fn library(machine: &dyn Machine, rng: &mut Rng) -> Library {
    let mut generator = Generator {
        volatile: machine.volatile_count(),
        most_saved: machine.saved_count(),
        phrase_seed: rng.u64(..),
        rng: rng.fork(),
        frame: Frame::default(),
        first_callee: 0,
        latest: 0,
    };
    let mut functions: Vec<Function> = Vec::new();
    for index in 0..LAYERS * FUNCTIONS_A_LAYER {
        let (layer, place) = (index / FUNCTIONS_A_LAYER, index % FUNCTIONS_A_LAYER);
        generator.first_callee = (layer + 1) * FUNCTIONS_A_LAYER;
        let mut function = match functions.last() {
            Some(neighbour) if place > 0 && rng.u8(..3) == 0 => generator.twin(neighbour),
            _ => generator.function(),
        };
        function.is_exported = layer == 0 || rng.u8(..4) == 0;
        functions.push(function);
    }
    Library {
        functions,
        is_from_gcc: rng.bool(),
        has_function_sections: rng.bool(),
    }
}

struct Generator {
    volatile: usize,
    most_saved: usize,
    phrase_seed: u64,
    rng: Rng,
    /// Of the function at hand.
    frame: Frame,
    first_callee: usize,
    /// The register that was written last. Code that never reads it would count as deliberate.
    latest: Reg,
}

impl Generator {
    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn function(&mut self) -> Function {
        let is_last_layer = self.first_callee == LAYERS * FUNCTIONS_A_LAYER;
        let is_bare = self.one_in(if is_last_layer { 2 } else { 6 });
        self.frame = Frame::default();
        let (in_prologue, in_epilogue) = (self.scheduled_work(), self.scheduled_work());
        let early_exit = self.one_in(5).then(|| self.test());
        if !is_bare {
            self.frame = Frame {
                saved: self.pick(&[0, 1, 2, 2, self.most_saved]),
                slots: self.pick(&[0, 0, 2, 4]),
                has_frame_pointer: self.one_in(4),
                makes_calls: !self.one_in(5),
            };
        }
        let count = self.pick(&[1, 2, 3, 4, 6, 9]);
        let mut blocks: Vec<Block> = (0..count).map(|index| self.block(index, count)).collect();
        // No slot is read before it is written. No loop leads to the first block.
        let fill = |slot| Statement::Work(Work::Store(slot % self.volatile, Place::Slot(slot)));
        blocks[0]
            .statements
            .splice(..0, (0..self.frame.slots).map(fill));
        Function {
            is_exported: false,
            frame: self.frame,
            early_exit,
            in_prologue,
            in_epilogue,
            blocks,
        }
    }

    /// A copy that differs in at most two constants or callees.
    fn twin(&mut self, function: &Function) -> Function {
        let (mut twin, mut changes) = (function.clone(), self.rng.u8(..3));
        for statement in twin.blocks.iter_mut().flat_map(|it| &mut it.statements) {
            if changes == 0 || self.one_in(3) {
                continue;
            }
            match statement {
                Statement::Work(Work::Set(_, number)) if *number != SHARED => {
                    *number = self.number()
                }
                Statement::Call(Call {
                    callee: Callee::Function(callee),
                    ..
                }) => *callee = self.callee().unwrap_or(*callee),
                _ => continue,
            }
            changes -= 1;
        }
        twin
    }

    fn scheduled_work(&mut self) -> Vec<Work> {
        let count = self.pick(&[0, 0, 1, 2]);
        (0..count).map(|_| self.computation()).collect()
    }

    fn block(&mut self, index: usize, count: usize) -> Block {
        let mut statements = Vec::new();
        for _ in 0..self.rng.usize(..6) {
            match self.rng.u8(..8) {
                0..3 if self.frame.makes_calls => {
                    statements.push(Statement::Call(self.call(index, count)));
                    self.latest = 0;
                }
                ..6 => statements.extend(self.phrase().into_iter().map(Statement::Work)),
                _ => statements.extend(self.work().into_iter().map(Statement::Work)),
            }
        }
        let exit = if index > 0 && index + 1 < count && self.one_in(6) {
            self.end_of_loop(index, &mut statements)
        } else {
            self.exit(index, count)
        };
        Block { statements, exit }
    }

    /// One of a few runs of work that recur all over the library, sometimes with other registers.
    fn phrase(&mut self) -> Vec<Work> {
        let seed = self.phrase_seed.wrapping_add(self.rng.u64(..PHRASES));
        self.latest = self.pick(&[0, 0, 0, 1, 2]);
        let outer = std::mem::replace(&mut self.rng, Rng::with_seed(seed));
        let phrase = (0..self.rng.usize(2..6))
            .flat_map(|_| self.work())
            .collect();
        self.rng = outer;
        phrase
    }

    fn source(&mut self) -> Reg {
        let any = self.rng.usize(..self.volatile + self.most_saved);
        if self.one_in(3) { any } else { self.latest }
    }

    /// Draws as many numbers whatever the frame, so that a phrase stays much the same.
    fn destination(&mut self) -> Reg {
        let (volatile, saved) = (
            self.rng.usize(..self.volatile),
            self.rng.usize(..self.most_saved),
        );
        let is_saved = self.one_in(3) && saved < self.frame.saved;
        self.latest = if is_saved {
            self.volatile + saved
        } else {
            volatile
        };
        self.latest
    }

    /// A register to change in place.
    fn accumulator(&mut self) -> Reg {
        let latest = self.latest;
        let other = self.destination();
        if latest < self.volatile + self.frame.saved && !self.one_in(3) {
            self.latest = latest;
            return latest;
        }
        other
    }

    fn number(&mut self) -> u32 {
        self.pick(&[0, 0, 1, 1, 2, 3, 7, 200, 1000, 0x1234, 0x1_0000, u32::MAX])
    }

    fn operand(&mut self) -> Operand {
        let number = self.pick(&[1, 1, 2, 3, 4, 7, 8, 128, 255]);
        let reg = self.rng.usize(..self.volatile + self.most_saved);
        self.pick(&[Operand::Number(number), Operand::Reg(reg)])
    }

    fn width(&mut self) -> Width {
        self.pick(&[Width::Whole, Width::Narrow])
    }

    fn test(&mut self) -> Test {
        use Condition::*;
        let with = if self.one_in(3) {
            Operand::Number(0)
        } else {
            self.operand()
        };
        let condition = self.pick(&[
            Equal, Equal, Different, Different, Less, NotLess, Above, NotAbove, Overlap,
        ]);
        let is_empty_mask = condition == Overlap && matches!(with, Operand::Number(0));
        Test {
            reg: self.source(),
            with: if is_empty_mask {
                Operand::Number(1)
            } else {
                with
            },
            condition,
            width: self.width(),
        }
    }

    /// Work on registers alone.
    fn computation(&mut self) -> Work {
        use Arithmetic::*;
        let (source, width) = (self.source(), self.width());
        match self.rng.u8(..12) {
            0..3 => Work::Set(self.destination(), self.number()),
            3..6 => self.copy(source, width),
            6 => Work::Shift(self.accumulator(), self.rng.u32(1..5)),
            _ => {
                let operand = self.operand();
                let arithmetic = match (
                    self.pick(&[Add, Add, Subtract, And, Or, Xor, Multiply]),
                    operand,
                ) {
                    (Multiply, Operand::Number(_)) => Add,
                    (other, _) => other,
                };
                Work::Compute(arithmetic, self.accumulator(), operand, width)
            }
        }
    }

    /// A copy onto itself would be a marker, which nothing may touch.
    fn copy(&mut self, source: Reg, width: Width) -> Work {
        match self.destination() {
            destination if destination == source => Work::Set(destination, 1),
            destination => Work::Copy(destination, source, width),
        }
    }

    fn work(&mut self) -> Vec<Work> {
        let (source, object, word) = (
            self.source(),
            self.rng.usize(..OBJECTS),
            self.rng.usize(1..5),
        );
        let (kind, slot) = (self.rng.u8(..20), self.rng.usize(..4));
        let (base, test, computation) = (
            self.rng.usize(..self.volatile),
            self.test(),
            self.computation(),
        );
        let (destination, other) = (self.destination(), (base + 1) % self.volatile);
        let work = match kind {
            0 => vec![
                Work::Set(base, SHARED),
                Work::Load(destination, Place::At(base, word)),
            ],
            1 => vec![
                Work::Set(base, SHARED),
                Work::Store(source, Place::At(base, word)),
            ],
            2 => vec![
                Work::Set(base, SHARED),
                Work::Store(source, Place::At(base, word)),
                Work::Store(other, Place::At(base, word + 1)),
                Work::LoadByte(destination, Place::At(base, word)),
            ],
            3 => vec![Work::Load(destination, Place::Slot(slot))],
            4 => vec![Work::Store(source, Place::Slot(slot))],
            5 => vec![
                Work::SlotAddress(base, slot),
                Work::Store(source, Place::At(base, 0)),
            ],
            6 => vec![Work::Load(destination, Place::Variable(object))],
            7 => vec![Work::Store(source, Place::Variable(object))],
            8 => vec![Work::Load(destination, Place::GotVariable(object))],
            9 => vec![Work::Load(destination, Place::Constant(object))],
            10 if source != destination => vec![Work::Select(destination, source, test)],
            11 => vec![Work::Swap(base, other)],
            _ => vec![computation],
        };
        let work = if work.iter().all(|&it| self.suits_frame(it)) {
            work
        } else {
            vec![computation]
        };
        self.latest = work
            .iter()
            .rev()
            .find_map(|it| it.written())
            .unwrap_or(other);
        work
    }

    fn suits_frame(&self, work: Work) -> bool {
        match work.place() {
            Some(Place::Slot(slot)) => slot < self.frame.slots,
            Some(place) => self.frame.makes_calls || !place.is_in_library(),
            None => true,
        }
    }

    fn callee(&mut self) -> Option<usize> {
        self.rng
            .choice(self.first_callee..LAYERS * FUNCTIONS_A_LAYER)
    }

    fn call(&mut self, index: usize, count: usize) -> Call {
        let callee = match (self.callee(), self.rng.u8(..10)) {
            (Some(callee), 0..6) => Callee::Function(callee),
            (Some(callee), 6) => Callee::Pointer(callee),
            (_, 0..3 | 7) => Callee::Import(THROWER),
            _ => Callee::Import(self.pick(&["observe", "report"])),
        };
        let takes_string = matches!(callee, Callee::Import("report"));
        Call {
            callee,
            string: takes_string.then(|| self.rng.usize(..OBJECTS)),
            pushed: [true, self.one_in(2), self.one_in(3)]
                .map(|is_there| is_there.then(|| self.operand())),
            handler: (self.one_in(3).then(|| self.rng.choice(index + 1..count))).flatten(),
        }
    }

    /// Shifts the low bits out of the first shared word, and goes back until none is left.
    fn end_of_loop(&mut self, index: usize, statements: &mut Vec<Statement>) -> Exit {
        let (base, counter) = (self.volatile - 1, self.volatile - 2);
        let with = |arithmetic, number| {
            Work::Compute(arithmetic, counter, Operand::Number(number), Width::Whole)
        };
        let count_down = [
            Work::Set(base, SHARED),
            Work::Load(counter, Place::At(base, 0)),
            with(Arithmetic::And, 7),
            Work::Shift(counter, 1),
            Work::Store(counter, Place::At(base, 0)),
        ];
        statements.extend(count_down.map(Statement::Work));
        Exit::Branch {
            test: Test {
                reg: counter,
                with: Operand::Number(0),
                condition: Condition::Different,
                width: Width::Whole,
            },
            between: None,
            taken: self.rng.usize(1..=index),
            then: None,
            otherwise: index + 1,
        }
    }

    fn exit(&mut self, index: usize, count: usize) -> Exit {
        if index + 1 == count || (index > 0 && self.one_in(6)) {
            return match (self.rng.u8(..24), self.callee()) {
                (0, _) if self.frame.makes_calls => Exit::Abort,
                (1, _) if count > 1 => Exit::Trap,
                (2..8, Some(callee)) => Exit::TailCall(callee),
                _ => Exit::Return,
            };
        }
        let later = index + 1..count;
        match self.rng.u8(..8) {
            0 => Exit::Jump(self.rng.usize(later)),
            1 if later.len() > 2 && self.frame.makes_calls => {
                let cases = (0..self.rng.usize(3..8)).map(|_| self.rng.usize(later.clone()));
                let cases = cases.collect();
                Exit::Switch(self.rng.usize(..self.volatile), cases, index + 1)
            }
            _ => {
                let (test, source) = (self.test(), self.source());
                let between = self.one_in(4).then(|| self.copy(source, Width::Whole));
                let has_second = test.condition != Condition::Overlap && self.one_in(5);
                let second = self.pick(&[Condition::Equal, Condition::Less, Condition::Above]);
                Exit::Branch {
                    test,
                    between: between.filter(|it| matches!(it, Work::Copy(..))),
                    taken: self.rng.usize(later.clone()),
                    then: has_second.then(|| (second, self.rng.usize(later))),
                    otherwise: index + 1,
                }
            }
        }
    }
}
