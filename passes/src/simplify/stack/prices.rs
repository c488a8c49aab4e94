//! The cheapest way through a block, from each slack at its start to each at its end: a shortest
//! path through stages.

/// The slack is fewer words than this.
pub const LEVELS: usize = 13;

/// In sixteenths of a byte, which leaves room to break ties. It has no sign, so no sum falls back
/// below [`NEVER`].
pub type Price = u32;
pub const BYTE: Price = 16;
pub const NEVER: Price = 1 << 28;

/// Of telling the unwinder how many bytes of arguments to pop.
pub fn args_size_price(args_size: u16) -> Price {
    if args_size == 0 { 0 } else { 2 * BYTE }
}

/// How an instruction uses the stack pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StackUse {
    /// It does not write it, so its offsets can make up for the slack.
    Shifts,
    /// With slack it is a store, and uses up a word of that.
    Pushes,
    /// It needs the stack pointer where it was.
    Exact,
    /// It sets the stack pointer without looking at it.
    Resets,
}

impl StackUse {
    fn slack_after(self, before: usize) -> usize {
        match self {
            StackUse::Shifts => before,
            StackUse::Pushes => before.saturating_sub(1),
            StackUse::Exact | StackUse::Resets => 0,
        }
    }
}

/// What one stage of a block costs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StagePrices {
    /// A place for one move of the stack pointer. The index is how much the slack falls, counted
    /// from the most that it can rise.
    Move {
        replaces_inst: bool,
        prices: [Price; 2 * LEVELS - 1],
    },
    /// An instruction. The index is the slack before it.
    Inst {
        usage: StackUse,
        prices: [Price; LEVELS],
    },
}

impl StagePrices {
    fn price(&self, from: usize, to: usize) -> Price {
        match self {
            StagePrices::Move { prices, .. } => prices[LEVELS - 1 + from - to],
            StagePrices::Inst { usage, prices } if usage.slack_after(from) == to => prices[from],
            StagePrices::Inst { .. } => NEVER,
        }
    }

    /// The least price of each slack after the stage, from that of each slack before it.
    fn advance(&self, before: &[Price; LEVELS]) -> [Price; LEVELS] {
        let mut after = [NEVER; LEVELS];
        for (from, &so_far) in before
            .iter()
            .enumerate()
            .filter(|(_, so_far)| **so_far < NEVER)
        {
            match self {
                StagePrices::Move { prices, .. } => {
                    for (after, price) in
                        after.iter_mut().zip(prices[from..][..LEVELS].iter().rev())
                    {
                        *after = (so_far + price).min(*after);
                    }
                }
                StagePrices::Inst { usage, prices } => {
                    let after = &mut after[usage.slack_after(from)];
                    *after = (so_far + prices[from]).min(*after);
                }
            }
        }
        after
    }
}

/// Prices that allow no other slack.
pub fn only(slack: usize) -> [Price; LEVELS] {
    std::array::from_fn(|level| if level == slack { 0 } else { NEVER })
}

pub struct BlockPrices {
    /// By the slack at the start, and then at the end.
    prices: [[Price; LEVELS]; LEVELS],
    /// The block has no place to change the slack.
    pub keeps_slack: bool,
    /// With no slack at either end, the block is cheapest as it is.
    pub is_best_untouched: bool,
}

impl BlockPrices {
    /// `None` if there is no way through even without slack.
    pub fn new(stages: &[StagePrices]) -> Option<BlockPrices> {
        let through = |from| {
            stages
                .iter()
                .fold(only(from), |prices, stage| stage.advance(&prices))
        };
        let prices: [_; LEVELS] = std::array::from_fn(through);
        let has_own_move = stages.iter().any(|stage| {
            matches!(
                stage,
                StagePrices::Move {
                    replaces_inst: true,
                    ..
                }
            )
        });
        (prices[0][0] < NEVER).then(|| BlockPrices {
            prices,
            keeps_slack: stages.iter().all(|stage| {
                matches!(
                    stage,
                    StagePrices::Inst {
                        usage: StackUse::Shifts,
                        ..
                    }
                )
            }),
            is_best_untouched: !has_own_move
                && cheapest_slacks(stages, 0, 0)
                    .iter()
                    .all(|&slack| slack == 0),
        })
    }

    pub fn price(&self, from: usize, to: usize) -> Price {
        self.prices[from][to]
    }
}

/// The slack before each stage on the cheapest way, and last `to`.
pub fn cheapest_slacks(stages: &[StagePrices], from: usize, to: usize) -> Vec<usize> {
    let mut before = vec![only(from)];
    for (at, stage) in stages.iter().enumerate() {
        before.push(stage.advance(&before[at]));
    }
    let mut slacks = vec![to; before.len()];
    for (at, stage) in stages.iter().enumerate().rev() {
        let price = |&slack: &usize| before[at][slack] + stage.price(slack, slacks[at + 1]);
        slacks[at] = (0..LEVELS)
            .filter(|&slack| before[at][slack] < NEVER)
            .min_by_key(price)
            .unwrap_or(from);
    }
    slacks
}
