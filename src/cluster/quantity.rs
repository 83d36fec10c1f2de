//! Quantities such as `500m` and `1.5Gi`, and counts such as `1` and `25%`.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

/// An amount of a resource in thousandths, rounded up as Kubernetes rounds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Quantity(pub i128);

impl Quantity {
    /// Kubernetes caps a quantity here too.
    const MAX: i128 = i64::MAX as i128 * 1000;

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, suffix) = text.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|unit| *unit == suffix);
        let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
        let exponent = match (binary, decimal.iter().position(|unit| *unit == suffix)) {
            (Some(_), _) => 0,
            (_, Some(at)) => at as i64 * 3 - 9,
            _ => suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into(),
        };
        let scaled = digits.saturating_mul(1 << binary.map_or(0, |at| 10 * (at + 1)));
        let shift = exponent + 3 - fraction.len() as i64;
        let power = 10_i128.saturating_pow(shift.unsigned_abs().min(99) as u32);
        let milli = match shift {
            0.. => scaled.saturating_mul(power),
            _ => scaled / power + i128::from(scaled % power != 0),
        };
        Some(Self(milli.min(Self::MAX)))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 % 1000 {
            0 => to.collect_str(&(self.0 / 1000)),
            _ => to.collect_str(&format_args!("{}m", self.0)),
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        let parsed = match &value {
            Value::String(text) => Self::parse(text.trim()),
            Value::Number(number) => Self::parse(&number.to_string()),
            Value::Null => Some(Self(0)),
            _ => None,
        };
        let wrong = || format!("{value} is not a quantity such as 500m, 2 or 1.5Gi");
        parsed.ok_or_else(|| de::Error::custom(wrong()))
    }
}

/// A number of pods, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Count {
    Pods(u32),
    Percent(u32),
}

impl Count {
    /// How many of `total`, rounding up.
    pub fn at_least(self, total: usize) -> usize {
        match self {
            Self::Pods(pods) => pods as usize,
            Self::Percent(percent) => total.saturating_mul(percent as usize).div_ceil(100),
        }
    }

    /// How many of `total`, rounding down.
    pub fn at_most(self, total: usize) -> usize {
        match self {
            Self::Pods(pods) => pods as usize,
            Self::Percent(percent) => total.saturating_mul(percent as usize) / 100,
        }
    }
}

impl Serialize for Count {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Pods(pods) => to.serialize_u32(*pods),
            Self::Percent(percent) => to.collect_str(&format_args!("{percent}%")),
        }
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let parsed = match text.strip_suffix('%') {
            Some(percent) => percent.parse().map(Self::Percent),
            None => text.parse().map(Self::Pods),
        };
        parsed.map_err(|_| de::Error::custom(format!("{value} is not a count such as 1 or 25%")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_quantity_is_read_exactly() {
        let spellings: [(i128, &[&str]); 5] = [
            (100, &["100m", "0.1", ".1", "+0.10", "1e-1", "100000u", "100000000n"]),
            (1, &["1n", "0.0001", "1e-300"]),
            (2_000_000, &["2k", "2e3", "2E+3", "2000.", "0.002M"]),
            (1_610_612_736_000, &["1.5Gi", "1536Mi", "1610612736"]),
            (Quantity::MAX, &["9Ei", "10E", "1e300"]),
        ];
        for (milli, texts) in spellings {
            for text in texts {
                assert_eq!(Quantity::parse(text), Some(Quantity(milli)), "{text}");
            }
        }
        for text in ["", "Gi", "1GB", "1K", "-1", "1.2.3", "1e", "1 Gi"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
