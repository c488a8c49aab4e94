//! All that an instruction does, as expressions over the registers that it reads.
//!
//! This is what the checker of meaning runs. Moves, sums, masks, comparisons and accesses to memory
//! are spelled out, so that a short form and a long one, or a fused pair and its parts, come to the
//! same expressions. Any other operation is a [`Function`] of its inputs, of which only this is
//! known: it gives equal results for equal inputs, whatever registers hold them.
//!
//! Every value is as wide as a general register, apart from those of vectors, which are opaque.

use std::hash::{Hash, Hasher};

use crate::{Pool, Reg, RegSet};

pub struct Meaning {
    /// Each uses only earlier ones. Accesses and effects happen in this order.
    pub nodes: Box<[Node]>,
    /// The new values of the registers. A call's return address is left out, and so is its push.
    pub results: Box<[(Reg, NodeId)]>,
    /// Whether a branch is taken, or where an indirect call, an indirect jump or a return goes.
    pub control: Option<NodeId>,
    /// The registers that are read for nothing but to be stored.
    pub only_stored: RegSet,
}

/// An index into [`Meaning::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(u16);

impl NodeId {
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// A truth is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    /// Its value before the instruction.
    Reg(Reg),
    Number(u64),
    Operand(OperandPart),
    /// The address of the GOT.
    Got,
    /// This page, plus the place of the operand in its own page.
    InPage(NodeId),
    Add(NodeId, NodeId),
    Multiply(NodeId, NodeId),
    And(NodeId, NodeId),
    Or(NodeId, NodeId),
    Xor(NodeId, NodeId),
    /// From this many low bits.
    SignExtend(NodeId, u8),
    /// `whole`, with its low `bits` taken from `low`.
    Insert {
        whole: NodeId,
        low: NodeId,
        bits: u8,
    },
    IsZero(NodeId),
    /// All that flags can say of an operation on the low `bits` of two values.
    Flags {
        operation: Arithmetic,
        left: NodeId,
        right: NodeId,
        bits: u8,
    },
    /// One truth out of [`Node::Flags`].
    Flag(NodeId, Flag),
    Select {
        condition: NodeId,
        then: NodeId,
        otherwise: NodeId,
    },
    /// `value`, of which only what it is while `condition` holds matters.
    Assuming {
        condition: NodeId,
        value: NodeId,
    },
    /// One of the vectors that [`Reg::HIGH_VECTORS`] stands for.
    Lane(NodeId, u8),
    WithLane {
        whole: NodeId,
        lane: u8,
        value: NodeId,
    },
    Apply(Function, NodeId, NodeId),
    /// One of the results of an operation that has several.
    Output(NodeId, u8),
    /// Zero-extended. `is_named` says that the instruction's operand is a part of the address.
    Load {
        address: NodeId,
        size: u8,
        is_named: bool,
    },
    /// A load whose value is ignored, as that of `or [rax], -1` is.
    Touch {
        address: NodeId,
        size: u8,
    },
    Store {
        address: NodeId,
        size: u8,
        value: NodeId,
    },
    /// An operation that does more than compute. Each time that it runs, its result may differ.
    Effect(NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandPart {
    Address,
    Page,
    /// Whatever the instruction's fixup makes of the address.
    Field,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Sum,
    Difference,
    /// The left value is the result, and there is no carry or overflow.
    Logic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flag {
    Zero,
    Negative,
    /// The carry of a sum, or the borrow of a difference.
    Carry,
    NoCarry,
    Overflow,
    Parity,
    /// The carry out of the low four bits.
    HalfCarry,
}

impl Flag {
    pub const ALL: [Flag; 7] = [
        Flag::Zero,
        Flag::Negative,
        Flag::Carry,
        Flag::NoCarry,
        Flag::Overflow,
        Flag::Parity,
        Flag::HalfCarry,
    ];
}

/// An operation that is not interpreted. Two are equal if they were made from equal descriptions.
#[derive(Clone, Copy, Debug)]
pub struct Function(&'static Description);

#[derive(Debug, Default, PartialEq, Eq, Hash)]
struct Description(Vec<u8>);

/// It keeps every byte that it is given, so that no two descriptions collide.
impl Hasher for Description {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes themselves are the result")
    }
}

impl Function {
    pub fn described_by(key: impl Hash) -> Function {
        static ALL: Pool<Description> = Pool::new();
        let mut description = Description::default();
        key.hash(&mut description);
        Function(ALL.intern(description))
    }
}

impl PartialEq for Function {
    #[inline]
    fn eq(&self, other: &Function) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Function {}

impl Hash for Function {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl Node {
    fn inputs(self) -> [Option<NodeId>; 3] {
        match self {
            Node::Reg(_) | Node::Number(_) | Node::Operand(_) | Node::Got => [None; 3],
            Node::InPage(only)
            | Node::SignExtend(only, _)
            | Node::IsZero(only)
            | Node::Flag(only, _)
            | Node::Lane(only, _)
            | Node::Output(only, _)
            | Node::Load { address: only, .. }
            | Node::Touch { address: only, .. }
            | Node::Effect(only) => [Some(only), None, None],
            Node::Add(left, right)
            | Node::Multiply(left, right)
            | Node::And(left, right)
            | Node::Or(left, right)
            | Node::Xor(left, right)
            | Node::Apply(_, left, right)
            | Node::Flags { left, right, .. } => [Some(left), Some(right), None],
            Node::Insert { whole, low, .. } => [Some(whole), Some(low), None],
            Node::WithLane { whole, value, .. } => [Some(whole), Some(value), None],
            Node::Assuming { condition, value } => [Some(condition), Some(value), None],
            Node::Store { address, value, .. } => [Some(address), Some(value), None],
            Node::Select {
                condition,
                then,
                otherwise,
            } => [Some(condition), Some(then), Some(otherwise)],
        }
    }
}

/// What each machine writes a [`Meaning`] with. A register that was set reads as its new value.
#[derive(Default)]
pub(crate) struct MeaningBuilder {
    nodes: Vec<Node>,
    results: Vec<(Reg, NodeId)>,
    pub control: Option<NodeId>,
    /// While there is one, registers are set only if it holds.
    pub condition: Option<NodeId>,
}

impl MeaningBuilder {
    pub fn add_node(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() as u16 - 1)
    }

    fn shared(&mut self, node: Node) -> NodeId {
        match self.nodes.iter().position(|&known| known == node) {
            Some(index) => NodeId(index as u16),
            None => self.add_node(node),
        }
    }

    pub fn number(&mut self, value: u64) -> NodeId {
        self.shared(Node::Number(value))
    }

    pub fn operand(&mut self, part: OperandPart) -> NodeId {
        self.shared(Node::Operand(part))
    }

    fn latest(&mut self, reg: Reg) -> NodeId {
        match self.results.iter().find(|result| result.0 == reg) {
            Some(&(_, value)) => value,
            None => self.shared(Node::Reg(reg)),
        }
    }

    pub fn get(&mut self, reg: Reg) -> NodeId {
        let value = self.latest(reg);
        match self.condition {
            Some(condition) => self.add_node(Node::Assuming { condition, value }),
            None => value,
        }
    }

    pub fn set(&mut self, reg: Reg, mut value: NodeId) {
        if let Some(condition) = self.condition {
            let otherwise = self.latest(reg);
            value = self.add_node(Node::Select {
                condition,
                then: value,
                otherwise,
            });
        }
        self.results.retain(|result| result.0 != reg);
        self.results.push((reg, value));
    }

    pub fn add(&mut self, left: NodeId, right: NodeId) -> NodeId {
        self.add_node(Node::Add(left, right))
    }

    pub fn offset(&mut self, value: NodeId, by: i64) -> NodeId {
        if by == 0 {
            return value;
        }
        let by = self.number(by as u64);
        self.add(value, by)
    }

    pub fn scale(&mut self, value: NodeId, factor: u64) -> NodeId {
        if factor == 1 {
            return value;
        }
        let factor = self.number(factor);
        self.add_node(Node::Multiply(value, factor))
    }

    pub fn subtract(&mut self, left: NodeId, right: NodeId) -> NodeId {
        let negated = self.scale(right, u64::MAX);
        self.add(left, negated)
    }

    pub fn mask(&mut self, value: NodeId, mask: u64) -> NodeId {
        if mask == u64::MAX {
            return value;
        }
        let mask = self.number(mask);
        self.add_node(Node::And(value, mask))
    }

    pub fn low_bits(&mut self, value: NodeId, bits: u8) -> NodeId {
        self.mask(value, u64::MAX >> (64 - bits))
    }

    pub fn flip(&mut self, value: NodeId, bits: u64) -> NodeId {
        let bits = self.number(bits);
        self.add_node(Node::Xor(value, bits))
    }

    /// Of a truth.
    pub fn not(&mut self, value: NodeId) -> NodeId {
        self.flip(value, 1)
    }

    /// Whether no bit of `mask` is set in `value`.
    pub fn is_clear(&mut self, value: NodeId, mask: u64) -> NodeId {
        let masked = self.mask(value, mask);
        self.add_node(Node::IsZero(masked))
    }

    /// `signed` extends the value's sign.
    pub fn load(&mut self, address: NodeId, size: u8, signed: bool, is_named: bool) -> NodeId {
        let value = self.add_node(Node::Load {
            address,
            size,
            is_named,
        });
        if signed {
            self.add_node(Node::SignExtend(value, 8 * size))
        } else {
            value
        }
    }

    pub fn store(&mut self, address: NodeId, size: u8, value: NodeId) {
        self.add_node(Node::Store {
            address,
            size,
            value,
        });
    }

    pub fn set_flags(
        &mut self,
        operation: Arithmetic,
        [left, right]: [NodeId; 2],
        bits: u8,
        flags: impl IntoIterator<Item = (Reg, Flag)>,
    ) {
        let all = self.add_node(Node::Flags {
            operation,
            left,
            right,
            bits,
        });
        for (reg, flag) in flags {
            let value = self.add_node(Node::Flag(all, flag));
            self.set(reg, value);
        }
    }

    /// `key` must tell the operation from every other, and decide how many inputs it has.
    pub fn apply(&mut self, key: impl Hash, inputs: &[NodeId]) -> NodeId {
        let function = Function::described_by(key);
        let mut inputs = inputs.iter().copied();
        let [first, second] = [(); 2].map(|()| inputs.next().unwrap_or_else(|| self.number(0)));
        let mut result = self.add_node(Node::Apply(function, first, second));
        for input in inputs {
            result = self.add_node(Node::Apply(function, result, input));
        }
        result
    }

    pub fn get_all(&mut self, regs: impl IntoIterator<Item = Reg>) -> Vec<NodeId> {
        regs.into_iter().map(|reg| self.get(reg)).collect()
    }

    /// Gives each of `regs` its own result of `operation`, by its place in the list.
    pub fn set_outputs(&mut self, operation: NodeId, regs: impl IntoIterator<Item = Reg>) {
        for (number, reg) in (0..).zip(regs) {
            let value = self.add_node(Node::Output(operation, number));
            self.set(reg, value);
        }
    }

    pub fn finish(self) -> Meaning {
        let reg_of = |id: NodeId| match self.nodes[id.index()] {
            Node::Reg(reg) => Some(reg),
            _ => None,
        };
        let (mut stored, mut used) = (RegSet::EMPTY, RegSet::EMPTY);
        for &node in &self.nodes {
            if let Node::Store { address, value, .. } = node {
                stored |= reg_of(value).into_iter().collect();
                used |= reg_of(address).into_iter().collect();
            } else {
                used |= node
                    .inputs()
                    .into_iter()
                    .flatten()
                    .filter_map(reg_of)
                    .collect();
            }
        }
        let results = self.results.iter().map(|&(_, value)| value);
        used |= results.chain(self.control).filter_map(reg_of).collect();
        Meaning {
            only_stored: stored - used,
            nodes: self.nodes.into(),
            results: self.results.into(),
            control: self.control,
        }
    }
}
