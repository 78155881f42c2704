//! Grouping the rows of a job into tasks, which threads take one at a time.

use std::ops::Range;

/// What a row costs before its first character, in units of text.
pub const ROW_OVERHEAD: usize = 32;

/// Whether a row of this weight is too heavy to share a task of `size` with other rows.
pub fn stands_alone(weight: usize, size: usize) -> bool {
    weight >= 2 * size
}

/// The rows `0..count` in consecutive groups, none of them empty.
///
/// A group ends once its rows weigh `size` together. A row that [`stands_alone`] is a group of its
/// own, so that the caller can divide it further.
pub fn group_rows(
    count: usize,
    size: usize,
    weight: impl Fn(usize) -> usize,
) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let first = next;
        let mut total = 0;
        while next < count {
            let row_weight = weight(next);
            if next > first && stands_alone(row_weight, size) {
                break;
            }
            total += row_weight;
            next += 1;
            if total >= size {
                break;
            }
        }
        (first < next).then_some(first..next)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(weights: &[usize], size: usize) -> Vec<Range<usize>> {
        group_rows(weights.len(), size, |row| weights[row]).collect()
    }

    #[test]
    fn a_group_ends_when_it_is_heavy_enough() {
        assert_eq!(groups(&[4, 4, 4, 10, 1, 9, 1], 10), [0..3, 3..4, 4..6, 6..7]);
    }

    #[test]
    fn a_heavy_row_has_a_group_to_itself() {
        assert_eq!(groups(&[1, 20, 20, 1, 19, 1], 10), [0..1, 1..2, 2..3, 3..5, 5..6]);
    }

    #[test]
    fn no_rows_make_no_groups() {
        assert!(groups(&[], 10).is_empty());
    }

    #[test]
    fn every_row_is_in_one_group_whatever_the_size() {
        let mut rng = fastrand::Rng::with_seed(1);
        for size in 0..50 {
            let weights: Vec<_> = (0..100).map(|_| rng.usize(0..40)).collect();
            let groups = groups(&weights, size);
            assert!(groups.iter().all(|group| !group.is_empty()));
            assert!(groups.into_iter().flatten().eq(0..weights.len()));
        }
    }
}
