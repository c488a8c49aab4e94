//! Seeded programs with arbitrary control flow, rows, handlers and pointers. They are not meant to
//! run.

use fastrand::Rng;
use sotrim_cfg::*;
use sotrim_isa::{Arch, Base, DwarfReg, Field, Fixup, Op, Via};

pub fn constant(contents: Contents, align: u32) -> Data {
    Data {
        name: "object".into(),
        input: None,
        placement: Placement::ReadOnly,
        contents,
        align,
        phase: 0,
        fixups: Vec::new(),
        identity: Identity::Significant,
        retained: false,
        opaque: None,
    }
}

struct Maker<'a> {
    program: Program,
    rng: &'a mut Rng,
    blocks: usize,
    imports: Vec<Ref>,
    rows: Vec<Unwind>,
    actions: Vec<ActionsId>,
}

pub fn program(arch: Arch, rng: &mut Rng) -> Program {
    let sizes: Vec<usize> = (0..rng.usize(1..60)).map(|_| rng.usize(1..8)).collect();
    let (program, blocks) = (Program::new(arch), sizes.iter().sum());
    let mut maker = Maker {
        program,
        rng,
        blocks,
        imports: Vec::new(),
        rows: Vec::new(),
        actions: Vec::new(),
    };
    maker
        .program
        .protections
        .set(Protections::BRANCH_TARGETS, maker.rng.u8(..4) == 0);
    maker.imports = (0..maker.rng.usize(1..200))
        .map(|index| maker.symbol(&format!("import{index}"), None))
        .collect();
    for _ in 0..maker.rng.usize(1..30) {
        maker.data();
    }
    maker.rows();
    if maker.rng.bool() {
        maker.actions();
    }
    for size in sizes {
        maker.function(size);
    }
    maker.program
}

impl Maker<'_> {
    fn symbol(&mut self, name: &str, definition: Option<Ref>) -> Ref {
        Ref::direct(Target::Symbol(self.program.symbols.push(Symbol {
            name: name.into(),
            scope: if definition.is_some() {
                Scope::Exported
            } else {
                Scope::Imported
            },
            kind: SymbolKind::Function,
            variant_call: false,
            binding: Binding::Global,
            visibility: Visibility::Default,
            version: Version::None,
            definition,
            size: 0,
        })))
    }

    fn block(&mut self) -> BlockId {
        BlockId::new(self.rng.usize(..self.blocks))
    }

    fn import(&mut self) -> Ref {
        self.imports[self.rng.usize(..self.imports.len())]
    }

    fn object(&mut self) -> Ref {
        Ref::direct(Target::Data(DataId::new(
            self.rng.usize(..self.program.data.len()),
        )))
    }

    fn data(&mut self) {
        let word = self.program.convention().pointer_size;
        let (size, align) = (self.rng.u32(1..700), 1 << self.rng.u32(..6));
        let placement = self
            .rng
            .choice([Placement::ReadOnly, Placement::Relro, Placement::Writable])
            .unwrap();
        let contents = Contents::Bytes((0..size).map(|_| self.rng.u8(..)).collect());
        let id = self.program.data.push(Data {
            placement,
            phase: self.rng.u32(..align),
            ..constant(contents, align)
        });
        self.program.data_order.push(id);
        let mut offset = self.rng.u32(..16);
        while placement != Placement::ReadOnly && offset + u32::from(word) <= size {
            let to = match self.rng.u8(..4) {
                0 => self.import(),
                1 => Ref::direct(Target::Block(self.block())),
                _ => Ref {
                    offset: self.rng.i64(-8..8),
                    ..self.object()
                },
            };
            let fixup = Fixup {
                field: Field::Word(word),
                base: Base::Zero,
            };
            self.program.data[id]
                .fixups
                .push(DataFixup { offset, fixup, to });
            offset += u32::from(word) * self.rng.u32(1..9) + u32::from(self.rng.u8(..8) == 0);
        }
    }

    fn rows(&mut self) {
        let convention = self.program.convention();
        let word = i64::from(convention.pointer_size);
        let mut row = Row::entry(convention);
        for _ in 0..self.rng.usize(1..16) {
            self.rows
                .push(Unwind::Row(self.program.rows.intern(row.clone())));
            let base = self
                .rng
                .choice([convention.stack_pointer, convention.frame_pointer])
                .unwrap();
            row.cfa = Cfa::Offset {
                base: convention.to_dwarf(base).unwrap(),
                offset: word * self.rng.i64(1..90),
            };
            row.return_address_signed = self.program.arch == Arch::AArch64 && self.rng.u8(..4) == 0;
            for _ in 0..self.rng.usize(..5) {
                let reg = self
                    .rng
                    .choice([convention.return_column.0, 1, 2, 3, 5, 6, 7, 72])
                    .unwrap();
                let rule = match self.rng.u8(..12) {
                    0 => None,
                    1 => Some(Rule::In(DwarfReg(1))),
                    2 => Some(Rule::Is(word * self.rng.i64(-4..4))),
                    3 => Some(Rule::AtExpression(vec![0x76, 0])),
                    _ => Some(Rule::At(word * self.rng.i64(-12..2))),
                };
                row.set_rule(DwarfReg(reg), rule);
            }
        }
    }

    fn actions(&mut self) {
        let personalities = [
            self.symbol("__gxx_personality_v0", None),
            self.symbol("__gcc_personality_v0", None),
        ];
        let types = [
            self.object(),
            self.object(),
            if self.rng.bool() {
                self.import()
            } else {
                self.object()
            },
        ];
        for _ in 0..self.rng.usize(1..8) {
            let rng = &mut *self.rng;
            // Each action of a list has a selector of its own, but lists disagree about them.
            let list = (0..rng.u32(..4)).map(|index| match rng.u8(..6) {
                0 => Action::Cleanup,
                1 => Action::Filter {
                    selector: -1 - 4 * index as i32,
                    allowed: types[..rng.usize(..3)].to_vec(),
                },
                _ => Action::Catch {
                    selector: 1 + 2 * index + rng.u32(..2),
                    type_info: types.get(rng.usize(..4)).copied(),
                },
            });
            let actions = Actions {
                list: list.collect(),
                personality: personalities[usize::from(rng.u8(..5) == 0)],
            };
            self.actions.push(self.program.actions.intern(actions));
        }
    }

    fn handler(&mut self) -> Handler {
        let Some(&actions) = self.rng.choice(&self.actions) else {
            return Handler::Propagate;
        };
        match self.rng.u8(..8) {
            0 | 1 => Handler::Propagate,
            2 => Handler::Never,
            3 => {
                let unlisted = Actions {
                    list: Vec::new(),
                    ..self.program.actions[actions].clone()
                };
                Handler::Unlisted(self.program.actions.intern(unlisted))
            }
            _ => Handler::Land {
                pad: self.block(),
                actions,
                args_size: 16 * self.rng.u16(..3),
            },
        }
    }

    fn branch(&self) -> Op {
        let code: &[u8] = if self.program.arch == Arch::AArch64 {
            &[0, 0, 0, 0x36]
        } else {
            &[0x74, 0]
        };
        self.program
            .arch
            .inst_set()
            .isa()
            .decode(code, None)
            .unwrap()
            .op
    }

    fn inst(&mut self, unwind: Unwind, has_handlers: bool) -> Inst {
        let (isa, reg) = (
            self.program.arch.inst_set().isa(),
            sotrim_isa::Reg::general(1),
        );
        let plain = Inst::new(
            isa.copy(reg, self.program.convention().frame_pointer),
            unwind,
        );
        match self.rng.u8(..8) {
            0 | 1 => {
                let to = if self.rng.bool() {
                    Ref::branch(self.block())
                } else {
                    Ref {
                        via: Via::Call,
                        ..self.import()
                    }
                };
                let handler = if has_handlers && unwind.row().is_some() {
                    self.handler()
                } else {
                    Handler::Propagate
                };
                Inst {
                    op: isa.call(),
                    ..plain
                }
                .with_operand(Some(to))
                .with_handler(handler)
            }
            2 => isa.address(reg).map_or(plain, |op| {
                Inst { op, ..plain }.with_operand(Some(self.object()))
            }),
            _ => plain,
        }
    }

    fn function(&mut self, size: usize) {
        let function = self.program.functions.next_id();
        let (absent, has_handlers) = (self.rng.u8(..16) == 0, self.rng.bool());
        let mut row = 0;
        let mut blocks = Vec::new();
        for _ in 0..size {
            let mut insts = Vec::new();
            let mut unwind = if absent {
                Unwind::Absent
            } else {
                self.rows[row]
            };
            for _ in 0..self.rng.choice([0, 1, 3, 9, 90]).unwrap() {
                if !absent && self.rng.u8(..12) == 0 {
                    row = self.rng.choice([0, row + 1, self.rows.len() - 1]).unwrap()
                        % self.rows.len();
                    unwind = if self.rng.u8(..6) == 0 {
                        Unwind::DontCare
                    } else {
                        self.rows[row]
                    };
                }
                insts.push(self.inst(unwind, has_handlers));
            }
            let id = self.program.blocks.next_id();
            let following = BlockId::new((id.index() + 1) % self.blocks);
            let (first, second) = if self.rng.bool() {
                (following, self.block())
            } else {
                (self.block(), following)
            };
            let next = match self.rng.u8(..4) {
                0 => None,
                1 => Some(first),
                _ => {
                    insts.push(
                        Inst::new(self.branch(), unwind).with_operand(Some(Ref::branch(second))),
                    );
                    Some(first)
                }
            };
            if next.is_none() {
                insts.push(Inst::new(self.program.arch.inst_set().isa().ret(), unwind));
            }
            blocks.push(self.program.blocks.push(Block::new(function, insts, next)));
        }
        let name = format!("function{}", function.index());
        self.symbol(&name, Some(Ref::direct(Target::Block(blocks[0]))));
        let align = if self.rng.u8(..8) == 0 { 16 } else { 1 };
        let (name, set) = (name.as_str().into(), self.program.arch.inst_set());
        let identity = Identity::Significant;
        self.program.functions.push(Function {
            name,
            input: None,
            set,
            blocks,
            align,
            identity,
            retained: false,
        });
        self.program.function_order.push(function);
    }
}
