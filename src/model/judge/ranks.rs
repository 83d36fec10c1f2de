//! Mann and Whitney's rank test, which assumes nothing of how times are distributed.

/// Rounds beyond this many are ignored, because the exact test takes O(n⁴) time.
const MOST: usize = 30;

/// The chance that `new` would rank at least this high if both came from one distribution.
pub fn chance(old: &[i64], new: &[i64]) -> f64 {
    let (old, new) = (&old[..old.len().min(MOST)], &new[..new.len().min(MOST)]);
    let all = || old.iter().chain(new);
    // A value's rank is twice the number of values below it, where a tie counts as half.
    let rank =
        |value: &i64| all().map(|other| (value.cmp(other) as i8 + 1) as usize).sum::<usize>();
    // `ways[k][sum]` counts the choices of k values whose ranks add up to `sum`.
    let mut ways = vec![vec![0.0; 2 * all().count() * new.len() + 1]; new.len() + 1];
    ways[0][0] = 1.0;
    for rank in all().map(rank) {
        for taken in (1..=new.len()).rev() {
            for sum in rank..ways[taken].len() {
                ways[taken][sum] += ways[taken - 1][sum - rank];
            }
        }
    }
    let (seen, ways) = (new.iter().map(rank).sum::<usize>(), &ways[new.len()]);
    ways[seen..].iter().sum::<f64>() / ways.iter().sum::<f64>()
}

/// The smallest p-value that [`chance`] can return for these sample sizes.
pub fn least_chance(old: usize, new: usize) -> f64 {
    (1..=new.min(MOST)).map(|taken| taken as f64 / (old.min(MOST) + taken) as f64).product()
}

pub fn median(values: &[i64]) -> Option<i64> {
    let mut values = values.to_vec();
    values.sort_unstable();
    Some(values.get(values.len().checked_sub(1)? / 2)?.midpoint(values[values.len() / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_chances_of_the_published_tables() {
        let in_252 = |new: [i64; 5]| (chance(&[10, 20, 30, 40, 50], &new) * 252.0).round();
        assert_eq!(in_252([60, 70, 80, 90, 99]), 1.0);
        assert_eq!(in_252([35, 70, 80, 90, 99]), 4.0);
        assert_eq!(in_252([1, 2, 3, 4, 5]), 252.0);
        assert_eq!((least_chance(5, 5) * 252.0).round(), 1.0);
        assert_eq!(chance(&[7; 5], &[7; 5]), 1.0);
    }
}
