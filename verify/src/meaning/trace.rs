use super::facts::Fact;
use super::position::Position;
use super::programs::{Point, Programs, Side};
use super::run::{Run, Scope};

pub fn list(programs: &Programs, side: Side, mut at: Point, out: &mut String) {
    let p = programs.of(side);
    let mut stack = vec![];
    let mut n = 0;
    let limit: usize = std::env::var("SOTRIM_TRACE").unwrap().parse().unwrap_or(25);
    *out += &format!(
        " {side:?} {}:",
        p.functions[p.blocks[at.block].function].name
    );
    while n < limit {
        n += 1;
        let b = &p.blocks[at.block];
        let Some(i) = b.insts.get(at.index as usize) else {
            let Some(x) = b.next else { break };
            at = Point::start(x);
            *out += &format!("\n   {:?}: ({})", x, p.functions[p.blocks[x].function].name);
            continue;
        };
        *out += &format!(
            "\n     {} {} {:?} {}",
            i.op.isa().listing(&i.op),
            i.operand().map_or(String::new(), |o| format!(
                "{:?}+{} {:?}",
                o.target, o.offset, o.via
            )),
            i.unwind,
            if i.marks.is_empty() {
                String::new()
            } else {
                format!("{:?}", i.marks)
            }
        );
        at = at.next();
        if let Some(c) = i.callee()
            && (stack.len() < 2)
            && side == Side::After
            && programs.is_routine(c)
        {
            stack.push(at);
            at = Point::start(c);
        }
        if i.op.flow == sotrim_isa::Flow::Return {
            match stack.pop() {
                Some(x) => at = x,
                None => break,
            }
        }
    }
    *out += "\n";
}

pub fn dump(
    scope: &Scope,
    position: &Position,
    facts: &[Fact],
    old: &Run,
    new: &Run,
    failure: &super::Failure,
) {
    let mut out = format!(
        "FAIL {failure:?} {position:?} facts {}\n at {:?} {:?} calls {} {}\n",
        facts.len(),
        old.at,
        new.at,
        old.calls.len(),
        new.calls.len()
    );
    list(scope.programs, Side::Before, position.before, &mut out);
    list(scope.programs, Side::After, position.after, &mut out);
    if std::env::var_os("SOTRIM_AT").is_some() {
        for r in [old, new] {
            for c in &r.calls {
                list(scope.programs, r.side, Point::start(c.at.block), &mut out);
            }
            list(scope.programs, r.side, Point::start(r.at.block), &mut out);
        }
    }
    if std::env::var_os("SOTRIM_EVENTS").is_some() {
        for run in [old, new] {
            for e in &run.events {
                out += &format!(
                    "  {:?} {:?} {}+{} {} {}+{} {}\n",
                    run.side,
                    e.kind,
                    e.address.term.index(),
                    e.address.offset as i32,
                    e.size,
                    e.value.term.index(),
                    e.value.offset as i32,
                    e.is_optional
                );
            }
            out += &format!("  {:?}\n", run.seen);
        }
        out += &format!("{facts:?}\n");
    }
    eprint!("{out}");
}

pub fn breach(programs: &Programs, node: &super::graph::Node, place: usize) {
    if std::env::var_os("SOTRIM_TRACE").is_none() {
        return;
    }
    let e = &node.exits[place];
    let mut out = format!(
        "FAIL breach {:?} {:?} {:?} {:?}\n",
        e.transfer.spoilt, e.transfer.lost_bases, node.position, e.outside
    );
    list(programs, Side::Before, node.position.before, &mut out);
    list(programs, Side::After, node.position.after, &mut out);
    eprint!("{out}");
}
