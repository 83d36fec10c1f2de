//! The notation in which [`super::keys`] describes the config.

use std::ops::RangeInclusive;

/// What a value must look like.
pub enum Shape {
    /// Text that is not empty.
    Text,
    /// Any text, such as an argument.
    Anything,
    /// Text that this function accepts.
    Checked(&'static str, fn(&str) -> Result<(), String>),
    Choice(&'static [&'static str]),
    Bool,
    Integer(RangeInclusive<u32>),
    Duration,
    /// A path that exists, relative to the config.
    Path,
    /// A list. A single item counts as a list of one.
    List(&'static Shape),
    /// A program and its arguments.
    Command,
    /// A map whose keys the user chooses.
    Map(&'static Shape),
    /// Helm values, dotted or nested.
    Values,
    /// A reference to a secret, never its value.
    Secret,
    TextOrSecret,
    Object(&'static [Key]),
}

/// A key of an object.
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub need: Need,
    pub doc: &'static str,
}

/// Whether a key may be left out.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Optional,
    Required,
    Default(&'static str),
    /// An object that may be left out, and still gives its keys their defaults.
    Section,
    /// Exactly one of the object's keys with this need must be given.
    OneOf,
}

pub const fn key(name: &'static str, shape: Shape, need: Need, doc: &'static str) -> Key {
    Key { name, shape, need, doc }
}

impl Shape {
    /// Describes the shape for error messages and the manual.
    pub fn describe(&self) -> String {
        match self {
            Shape::Text | Shape::Anything => "text".into(),
            Shape::Checked(what, _) => (*what).into(),
            Shape::Choice(choices) => choices.join(" or "),
            Shape::Bool => "true or false".into(),
            Shape::Integer(range) => {
                format!("a whole number from {} to {}", range.start(), range.end())
            }
            Shape::Duration => "a duration".into(),
            Shape::Path => "a path".into(),
            Shape::List(item) => format!("a list, each item {}", item.describe()),
            Shape::Command => "a list of arguments".into(),
            Shape::Map(value) => format!("a map, each value {}", value.describe()),
            Shape::Values => "a map of Helm values".into(),
            Shape::Secret => "a secret's reference".into(),
            Shape::TextOrSecret => "text or a secret's reference".into(),
            Shape::Object(_) => "a map".into(),
        }
    }
}
