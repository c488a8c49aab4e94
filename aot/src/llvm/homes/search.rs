//! Looks for the homes that make the whole module cheapest, one function at a time.

use super::price::{Estimator, Price, Prices};
use super::{Function, Homes};

/// How often every function is tried, at one set of prices.
const MOST_SWEEPS: usize = 3;
/// A home must gain more than this.
const LEAST_GAIN: Price = 1;
/// How often the whole module may be estimated, were all the work spread evenly. A large caller of
/// many functions would otherwise take quadratic time.
const MOST_ESTIMATES: usize = 400;

/// Gives each function its homes, among the first `home_count`.
pub fn choose(
    functions: &[Function],
    home_count: usize,
    result_is_first_argument: bool,
) -> Vec<Homes> {
    let real = Prices {
        save: 10,
        unsave: 5,
        lost_tail_call: 10,
        frame: 20,
        result_is_first_argument,
    };
    // A home often pays only once the callers have it too. At these prices the first to take it
    // loses nothing.
    let hopeful = Prices {
        save: 0,
        unsave: 20,
        lost_tail_call: 0,
        frame: 0,
        ..real
    };
    let mut search = Search::new(functions);
    for count in 1..=home_count {
        search.descend(&hopeful, count, 2 * home_count);
        search.descend(&real, count, 2 * home_count);
    }
    search.homes
}

fn weight(function: &Function) -> usize {
    let lives = function
        .values
        .iter()
        .map(|it| 1 + it.lives_across.len() / 8);
    1 + function.calls.len() + lives.sum::<usize>()
}

struct Search<'a> {
    functions: &'a [Function],
    /// For each function, itself and its callers: those whose price its homes bear on.
    concerned: Vec<Vec<usize>>,
    /// The functions that may have homes, those with the most callers first.
    order: Vec<usize>,
    homes: Vec<Homes>,
    prices: Vec<Price>,
    weights: Vec<usize>,
    /// The sum of the weights that may still be estimated.
    budget: usize,
    estimator: Estimator,
}

impl<'a> Search<'a> {
    fn new(functions: &'a [Function]) -> Self {
        let mut concerned: Vec<Vec<usize>> = (0..functions.len()).map(|it| vec![it]).collect();
        for (caller, function) in functions.iter().enumerate() {
            for callee in function.calls.iter().filter_map(|call| call.callee) {
                if callee != caller && concerned[callee].last() != Some(&caller) {
                    concerned[callee].push(caller);
                }
            }
        }
        let mut order: Vec<usize> = (0..functions.len())
            .filter(|&it| !functions[it].movable.is_empty())
            .collect();
        order.sort_by_key(|&it| std::cmp::Reverse(concerned[it].len()));
        Search {
            functions,
            concerned,
            order,
            homes: vec![Homes::default(); functions.len()],
            prices: vec![0; functions.len()],
            weights: functions.iter().map(weight).collect(),
            budget: 0,
            estimator: Estimator::default(),
        }
    }

    fn price(&mut self, function: usize, prices: &Prices) -> Price {
        self.budget = self.budget.saturating_sub(self.weights[function]);
        let own = &self.homes[function];
        (self.estimator).price(&self.functions[function], own, &self.homes, prices)
    }

    /// It takes one of `parts` equal parts of the work.
    fn descend(&mut self, prices: &Prices, home_count: usize, parts: usize) {
        self.budget = self.weights.iter().sum::<usize>() * MOST_ESTIMATES / parts;
        for function in 0..self.functions.len() {
            self.prices[function] = self.price(function, prices);
        }
        for _ in 0..MOST_SWEEPS {
            let mut has_changed = false;
            for function in self.order.clone() {
                has_changed |= self.improve(function, prices, home_count);
            }
            if !has_changed {
                break;
            }
        }
    }

    /// Tries each parameter in each home, and each home empty.
    fn improve(&mut self, function: usize, prices: &Prices, home_count: usize) -> bool {
        let mut has_changed = false;
        for home in 0..home_count {
            let movable = self.functions[function].movable.iter().copied().map(Some);
            for slot in movable.chain([None]) {
                let old = self.homes[function];
                let mut new = old.map(|it| if it == slot { None } else { it });
                new[home] = slot;
                if new != old && self.budget > 0 {
                    has_changed |= self.adopt_if_cheaper(function, new, prices);
                }
            }
        }
        has_changed
    }

    fn adopt_if_cheaper(&mut self, function: usize, new: Homes, prices: &Prices) -> bool {
        let old = std::mem::replace(&mut self.homes[function], new);
        let concerned = self.concerned[function].clone();
        let after: Vec<Price> = concerned.iter().map(|&it| self.price(it, prices)).collect();
        let before: Price = concerned.iter().map(|&it| self.prices[it]).sum();
        let count = |homes: Homes| homes.iter().flatten().count() as Price * LEAST_GAIN;
        if after.iter().sum::<Price>() + count(new) >= before + count(old) {
            self.homes[function] = old;
            return false;
        }
        for (it, price) in concerned.into_iter().zip(after) {
            self.prices[it] = price;
        }
        true
    }
}
