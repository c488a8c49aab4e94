//! Decides which archive members and `--as-needed` libraries are loaded, and in what order.
//!
//! For lld an archive's members stay on offer for the whole link, so the order of archives matters
//! only when two define the same name. GNU ld asks an archive or a library only for what is
//! undefined at its place on the command line. The two can pick other definitions, and run
//! constructors in another order.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::Visibility;

use super::Resolver;
use super::globals::{Definition, GlobalId, Referenced};
use crate::link::read::shared::SharedState;
use crate::link::read::{Dependency, Directive, InputStep};
use crate::link::{Error, Flavour};

/// The state of GNU ld's walk over the inputs.
#[derive(Default)]
struct GnuWalk {
    /// Each symbol that a file referred to, in the order of loading.
    references: Vec<GlobalId>,
    /// By first member.
    archives: FxHashMap<usize, Archive>,
    loads: usize,
}

#[derive(Default)]
struct Archive {
    /// The first member that defines each symbol.
    definers: FxHashMap<GlobalId, usize>,
    /// The first that defines it as initialised data, which takes the place of a common symbol.
    initialisers: FxHashMap<GlobalId, usize>,
    /// How many of [`GnuWalk::references`] it has been asked for.
    asked: usize,
}

impl Resolver<'_> {
    pub(super) fn load_inputs(
        &mut self,
        steps: &[InputStep],
        directives: &[(usize, Directive)],
        dependencies: Vec<Dependency>,
    ) -> Result<(), Error> {
        match self.options.flavour {
            Flavour::Lld => {
                for (_, directive) in directives {
                    if let Directive::Extern(name) = directive {
                        self.keep(name);
                    }
                }
                self.add_all(steps)?;
            }
            Flavour::Gnu => {
                self.walk(steps, directives)?;
                self.offer_the_rest()?;
            }
        }
        self.add_dependencies(dependencies)
    }

    fn add_all(&mut self, steps: &[InputStep]) -> Result<(), Error> {
        let mut seen = FxHashSet::default();
        for step in steps {
            if seen.insert(step.files.clone()) {
                for file in step.files.clone() {
                    self.add(file)?;
                }
            }
        }
        Ok(())
    }

    /// Loads a file, or puts it on offer if it is loaded only on demand.
    pub(super) fn add(&mut self, file: usize) -> Result<(), Error> {
        if self.loaded[file] {
            return Ok(());
        }
        let is_member = self.files[file].source.on_demand && self.files[file].shared().is_none();
        let ids = if is_member {
            self.offer(file)
        } else {
            self.load(file)?
        };
        self.satisfy(ids)
    }

    fn offer(&mut self, file: usize) -> Vec<GlobalId> {
        let ids: Vec<GlobalId> = self.offers(file).into_iter().map(|(id, _)| id).collect();
        for &id in &ids {
            self.globals[id].offered_by.get_or_insert(file);
        }
        ids
    }

    /// Loads members until no wanted symbol among `ids`, or among what those members need, is on
    /// offer. It goes depth first, which fixes the order of constructors.
    pub(super) fn satisfy(&mut self, mut ids: Vec<GlobalId>) -> Result<(), Error> {
        ids.reverse();
        while let Some(id) = ids.pop() {
            let global = &self.globals[id];
            if let Some(file) = global.offered_by.filter(|&file| !self.loaded[file])
                && global.needs_definition()
            {
                ids.extend(self.load(file)?.into_iter().rev());
            }
        }
        Ok(())
    }

    /// Adds the libraries that loaded files ask for, in the order of those files.
    fn add_dependencies(&mut self, mut dependencies: Vec<Dependency>) -> Result<(), Error> {
        loop {
            let asker = |dependency: &Dependency| {
                dependency
                    .named_by
                    .iter()
                    .copied()
                    .find(|&file| self.loaded[file])
            };
            let askers = dependencies
                .iter()
                .enumerate()
                .filter_map(|(index, it)| Some((asker(it)?, index)));
            let Some((file, index)) = askers.min() else {
                return Ok(());
            };
            let Dependency { name, steps, .. } = dependencies.remove(index);
            let named_in = Some(self.files[file].name.clone());
            self.add_all(&steps.ok_or(Error::NotFound { name, named_in })??)?;
        }
    }

    /// Goes through the inputs once, and through a group until that loads nothing more.
    fn walk(
        &mut self,
        steps: &[InputStep],
        directives: &[(usize, Directive)],
    ) -> Result<(), Error> {
        let mut walk = GnuWalk::default();
        let mut directives = directives.iter().enumerate().peekable();
        let mut first = 0;
        for group in steps.chunk_by(|step, next| step.group.is_some() && step.group == next.group) {
            loop {
                let loads = walk.loads;
                for (place, step) in (first..).zip(group) {
                    while let Some((number, (_, directive))) =
                        directives.next_if(|(_, (before, _))| *before <= place)
                    {
                        walk.references.extend(self.meet(number, directive));
                    }
                    if step.is_searched && !step.files.is_empty() {
                        self.search(step.files.clone(), &mut walk)?;
                    } else {
                        for file in step.files.clone() {
                            self.take(file, &mut walk)?;
                        }
                    }
                }
                if group[0].group.is_none() || walk.loads == loads {
                    break;
                }
            }
            first += group.len();
        }
        for (number, (_, directive)) in directives {
            self.meet(number, directive);
        }
        Ok(())
    }

    fn take(&mut self, file: usize, walk: &mut GnuWalk) -> Result<(), Error> {
        if self.loaded[file] {
            return Ok(());
        }
        if self.files[file].source.on_demand && self.files[file].shared().is_none() {
            // Only lld has `--start-lib`.
            return self.add(file);
        }
        if self.files[file].source.on_demand {
            match self.demand_for(file) {
                Demand::None => return Ok(()),
                Demand::FromBitcode => {}
                Demand::Certain => self.files[file].source.on_demand = false,
            }
        }
        self.load_in_walk(file, walk)
    }

    fn load_in_walk(&mut self, file: usize, walk: &mut GnuWalk) -> Result<(), Error> {
        let references = self.load(file)?;
        walk.references.extend(&references);
        walk.loads += 1;
        self.satisfy(references)
    }

    /// Who needs a shared library, of the files so far. Another library counts only if it does not
    /// name this one itself, since nothing else would then load it.
    fn demand_for(&self, file: usize) -> Demand {
        let Some(shared) = self.files[file].shared() else {
            return Demand::None;
        };
        let mut loaded = self
            .libraries
            .iter()
            .filter_map(|library| self.files[library.file].shared());
        let is_loaded_anyway = loaded.any(|library| library.needed.contains(&shared.soname));
        let mut demand = Demand::None;
        for symbol in &shared.symbols {
            let names = match symbol.state {
                SharedState::Defined => [None, symbol.version],
                SharedState::OldVersion => [symbol.version; 2],
                SharedState::Undefined | SharedState::WeakUndefined => continue,
            };
            for id in names
                .into_iter()
                .filter_map(|version| self.globals.find_parts(symbol.name, version))
            {
                let global = &self.globals[id];
                if global.definition != Definition::None
                    || global.assigned_by.is_some()
                    || global.visibility != Visibility::Default
                {
                    continue;
                }
                let is_used = global.used == Referenced::Strong;
                if (is_used && global.outside_bitcode)
                    || (global.wanted_by_library && !is_loaded_anyway)
                {
                    return Demand::Certain;
                }
                if is_used {
                    demand = Demand::FromBitcode;
                }
            }
        }
        demand
    }

    /// Loads the members that define something undefined. GNU ld reads the archive from start to
    /// end, over and over; a queue gives the same order.
    fn search(&mut self, members: Range<usize>, walk: &mut GnuWalk) -> Result<(), Error> {
        let mut queue = BTreeSet::new();
        let mut archive = walk.archives.remove(&members.start).unwrap_or_else(|| {
            let archive = self.index(members.clone(), walk.references.len());
            queue.extend(
                archive
                    .definers
                    .keys()
                    .filter_map(|&id| Some((self.member_for(id, &archive)?, id))),
            );
            archive
        });
        let mut place = members.start;
        loop {
            let new = &walk.references[archive.asked..];
            queue.extend(
                new.iter()
                    .filter_map(|&id| Some((self.member_for(id, &archive)?, id))),
            );
            archive.asked = walk.references.len();
            let Some(&(member, id)) = queue
                .range((place, GlobalId::FIRST)..)
                .next()
                .or(queue.first())
            else {
                break;
            };
            queue.remove(&(member, id));
            if self.member_for(id, &archive) == Some(member) {
                self.load_in_walk(member, walk)?;
                place = member;
            }
        }
        walk.archives.insert(members.start, archive);
        Ok(())
    }

    fn index(&mut self, members: Range<usize>, asked: usize) -> Archive {
        let mut archive = Archive {
            asked,
            ..Archive::default()
        };
        for member in members {
            for (id, is_data) in self.offers(member) {
                archive.definers.entry(id).or_insert(member);
                if is_data {
                    archive.initialisers.entry(id).or_insert(member);
                }
            }
        }
        archive
    }

    /// The member that the symbol calls for now.
    fn member_for(&self, id: GlobalId, archive: &Archive) -> Option<usize> {
        let global = &self.globals[id];
        let member = if global.is_common() {
            archive.initialisers.get(&id)
        } else if global.needs_definition() {
            archive.definers.get(&id)
        } else {
            None
        };
        member.copied().filter(|&member| !self.loaded[member])
    }

    /// Makes every member and library that GNU ld's walk passed over available on demand, for the
    /// references of code that LTO has yet to compile. They also satisfy the references that would
    /// otherwise fail the link.
    fn offer_the_rest(&mut self) -> Result<(), Error> {
        for file in 0..self.files.len() {
            if self.loaded[file] {
                continue;
            }
            if self.files[file].shared().is_some() {
                self.load(file)?;
            } else {
                self.offer(file);
            }
        }
        let would_fail = |&id: &GlobalId| {
            let global = &self.globals[id];
            let is_an_error = self.options.no_undefined && !self.options.warn_undefined;
            global.used == Referenced::Strong
                && (is_an_error || global.visibility != Visibility::Default)
        };
        self.satisfy(self.globals.ids().filter(would_fail).collect())
    }
}

#[derive(Clone, Copy)]
enum Demand {
    None,
    /// The reference may be optimised away.
    FromBitcode,
    Certain,
}
