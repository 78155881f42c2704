//! Dividing stages that follow one another, and the table that does the work of them all.

use super::divide::Divide;
use crate::base::lazy::Once;
use crate::text::regex::table::{Obstacle, Outcomes, SplitTable};

pub(super) struct Divisions {
    pub(super) stages: Vec<Divide>,
    /// An earlier stage may have divided the text already.
    pub(super) takes_pieces: bool,
    table: Once<Result<Box<SplitTable>, Obstacle>>,
}

impl Divisions {
    pub(super) fn new(stages: Vec<Divide>, takes_pieces: bool) -> Self {
        Self { stages, takes_pieces, table: Once::new() }
    }

    /// Whether this is the division by script, which stands alone so that its neighbours can have
    /// tables. There are more scripts than a table has classes.
    pub(super) fn is_by_script(&self) -> bool {
        matches!(self.stages[..], [Divide::Scripts])
    }

    /// Built on first use, since a chain that the vector scanner knows seldom needs it.
    #[inline]
    pub(super) fn table(&self) -> Result<&SplitTable, Obstacle> {
        let build = || {
            let splits: Result<Vec<_>, _> = self.stages.iter().map(Divide::for_table).collect();
            SplitTable::new(&splits?, self.takes_pieces).map(Box::new)
        };
        self.table.get_or_init(build).as_deref().map_err(|obstacle| *obstacle)
    }

    /// As [`Divide::outcomes`], for all the stages. The table answers if `by_table`, and there is one.
    pub(super) fn outcomes(&self, a: char, b: char, by_table: bool) -> Option<Outcomes> {
        if by_table && let Ok(table) = self.table() {
            return table.outcomes(a, b);
        }
        let mut all = Outcomes { joined: true, parted: false };
        for stage in &self.stages {
            let outcomes = stage.outcomes(a, b)?;
            if !outcomes.joined {
                return Some(outcomes);
            }
            all.parted |= outcomes.parted;
        }
        Some(all)
    }
}
