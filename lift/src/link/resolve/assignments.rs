//! Symbols that `--defsym` and scripts define.

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Binding, SymbolKind, Visibility};

use super::Resolver;
use super::globals::{Definition, Global, GlobalId, Referenced, Strength};
use crate::link::read::Directive;
use crate::link::read::object::SymbolSection;
use crate::link::script::{Assignment, Operator, ScriptExpression};
use crate::link::{Error, Flavour};

/// A number, or a distance from a symbol whose address only the layout knows.
#[derive(Clone, Copy)]
struct ScriptValue {
    base: Option<GlobalId>,
    offset: i64,
}

/// Why an expression has no value yet.
enum Unevaluated {
    /// The assignments to this symbol must be made first.
    Wait(GlobalId),
    Failed(Error),
}

/// A symbol that was assigned to, with the site of its assignment.
pub(super) type Alias = (GlobalId, String);

fn error(site: &str, cause: impl Into<String>) -> Error {
    Error::Option {
        option: site.to_owned(),
        cause: cause.into(),
    }
}

impl Resolver<'_> {
    /// What GNU ld makes of a directive at its place among the inputs. Returns the symbols that it
    /// needs.
    pub(super) fn meet(&mut self, number: usize, directive: &Directive) -> Vec<GlobalId> {
        match directive {
            Directive::Extern(name) => vec![self.keep(name)],
            Directive::Assign(assignment) => {
                let id = self.intern_text(&assignment.name);
                if !self.applies(id, assignment) {
                    return Vec::new();
                }
                self.globals[id].assigned_by.get_or_insert(number);
                assignment
                    .value
                    .symbols()
                    .into_iter()
                    .map(|name| self.operand(name))
                    .collect()
            }
        }
    }

    fn applies(&self, id: GlobalId, assignment: &Assignment) -> bool {
        let global = &self.globals[id];
        !assignment.is_provided
            || (!global.definition.is_here() && (global.used != Referenced::None || global.wanted))
    }

    /// A name in an expression is a reference like any other.
    fn operand(&mut self, name: &str) -> GlobalId {
        let own = self.intern_text(name);
        let id = self.globals[own].wrapped_as.unwrap_or(own);
        self.want(id);
        id
    }

    /// Makes the assignments in their order, once the inputs are loaded. One that names a symbol
    /// before any assignment to it waits for those.
    pub(super) fn assign(
        &mut self,
        directives: &[(usize, Directive)],
    ) -> Result<Vec<Alias>, Error> {
        let mut assignments = Vec::new();
        let mut by_symbol: FxHashMap<GlobalId, Vec<usize>> = FxHashMap::default();
        for (number, (_, directive)) in directives.iter().enumerate() {
            if let Directive::Assign(assignment) = directive {
                let id = self.intern_text(&assignment.name);
                by_symbol.entry(id).or_default().push(assignments.len());
                assignments.push((id, assignment, self.globals[id].assigned_by == Some(number)));
            }
        }
        let mut untouched: FxHashSet<GlobalId> = by_symbol.keys().copied().collect();
        let (mut is_made, mut aliases) = (vec![false; assignments.len()], Vec::new());
        // An assignment may load a member that refers to a symbol which an earlier one provides.
        loop {
            let made = aliases.len();
            let mut stack: Vec<usize> = (0..assignments.len()).rev().collect();
            while let Some(index) = stack.pop() {
                let (id, assignment, applied_in_its_place) = assignments[index];
                if is_made[index] || !(applied_in_its_place || self.applies(id, assignment)) {
                    continue;
                }
                untouched.remove(&id);
                match self.evaluate(&assignment.value, &assignment.site, &untouched) {
                    Ok(value) => {
                        self.store_value(id, value, assignment)?;
                        is_made[index] = true;
                        aliases.push((id, assignment.site.clone()));
                    }
                    Err(Unevaluated::Wait(operand)) => {
                        untouched.remove(&operand);
                        stack.push(index);
                        stack.extend(by_symbol[&operand].iter().rev());
                    }
                    Err(Unevaluated::Failed(error)) => return Err(error),
                }
            }
            if aliases.len() == made {
                return Ok(aliases);
            }
        }
    }

    fn store_value(
        &mut self,
        id: GlobalId,
        ScriptValue { base, offset }: ScriptValue,
        assignment: &Assignment,
    ) -> Result<(), Error> {
        let global = &mut self.globals[id];
        if assignment.is_hidden {
            global.restrict(Visibility::Hidden);
        }
        if base != Some(id) {
            (global.definition, global.offset) =
                (base.map_or(Definition::Absolute, Definition::Alias), offset);
            (global.strength, global.kind, global.binding) =
                (Strength::CommandLine, SymbolKind::Untyped, Binding::Global);
        } else if global.definition.is_here() {
            // As in `name = DEFINED(name) ? name : 1`, an input's definition stays.
            global.offset = global.offset.wrapping_add(offset);
        } else {
            return Err(error(
                &assignment.site,
                "the symbol is defined in terms of itself",
            ));
        }
        Ok(())
    }

    fn evaluate(
        &mut self,
        expression: &ScriptExpression,
        site: &str,
        untouched: &FxHashSet<GlobalId>,
    ) -> Result<ScriptValue, Unevaluated> {
        let number = |offset| ScriptValue { base: None, offset };
        let failed = |cause| Unevaluated::Failed(error(site, cause));
        let not_a_number =
            || failed("an address can only have a number added to it or taken from it");
        match expression {
            ScriptExpression::Number(value) => Ok(number(*value)),
            ScriptExpression::Symbol(name) => {
                let id = self.operand(name);
                self.satisfy(vec![id]).map_err(Unevaluated::Failed)?;
                if untouched.contains(&id) {
                    Err(Unevaluated::Wait(id))
                } else {
                    Ok(self.value_of(id))
                }
            }
            ScriptExpression::Defined(name) => {
                let id = self.intern_text(name);
                Ok(number(self.globals[id].definition.is_here().into()))
            }
            ScriptExpression::Choice(parts) => match self.evaluate(&parts[0], site, untouched)? {
                ScriptValue { base: None, offset } => {
                    self.evaluate(&parts[if offset == 0 { 2 } else { 1 }], site, untouched)
                }
                ScriptValue { base: Some(_), .. } => Err(not_a_number()),
            },
            ScriptExpression::Binary(operator, sides) => {
                let left = self.evaluate(&sides[0], site, untouched)?;
                let right = self.evaluate(&sides[1], site, untouched)?;
                let base = match (left.base, operator, right.base) {
                    (None, _, None) => None,
                    (base, Operator::Add | Operator::Subtract, None)
                    | (None, Operator::Add, base) => base,
                    _ => return Err(not_a_number()),
                };
                let offset = operator
                    .apply(left.offset, right.offset)
                    .ok_or_else(|| failed("division by zero"))?;
                Ok(ScriptValue { base, offset })
            }
        }
    }

    fn value_of(&self, id: GlobalId) -> ScriptValue {
        let offset = self.globals[id].offset;
        match self.globals[id].definition {
            Definition::Absolute => ScriptValue { base: None, offset },
            Definition::Alias(base) => ScriptValue {
                base: Some(base),
                offset,
            },
            Definition::Object { object, symbol }
                if self.object(object).symbols[symbol].home == SymbolSection::Absolute =>
            {
                ScriptValue {
                    base: None,
                    offset: offset.wrapping_add_unsigned(self.object(object).symbols[symbol].value),
                }
            }
            _ => ScriptValue {
                base: Some(id),
                offset: 0,
            },
        }
    }

    /// Gives each alias the definition that it leads to. It runs once bitcode is compiled.
    pub(super) fn settle_aliases(&mut self, aliases: &[Alias]) -> Result<(), Error> {
        for (id, site) in aliases {
            for _ in 0..aliases.len() {
                let Definition::Alias(base) = self.globals[*id].definition else {
                    break;
                };
                let base = &self.globals[self.globals.canonical(base)];
                if !base.definition.is_here() {
                    return Err(error(
                        site,
                        format!("no input defines {}", base.display(self.options.raw_names)),
                    ));
                }
                let &Global {
                    definition,
                    offset,
                    kind,
                    visibility,
                    variant_call,
                    ..
                } = base;
                let alias = &mut self.globals[*id];
                // A place inside something is not a thing of that kind.
                let is_same = alias.offset == 0;
                alias.kind = if is_same || kind == SymbolKind::Tls {
                    kind
                } else {
                    SymbolKind::Untyped
                };
                (alias.definition, alias.offset) = (definition, alias.offset.wrapping_add(offset));
                alias.variant_call |= variant_call;
                if is_same && self.options.flavour == Flavour::Gnu {
                    alias.restrict(visibility);
                }
            }
            if matches!(self.globals[*id].definition, Definition::Alias(_)) {
                return Err(error(site, "the symbol is defined in terms of itself"));
            }
        }
        Ok(())
    }
}
