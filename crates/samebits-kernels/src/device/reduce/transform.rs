//! A reduction of what a function makes of each element.

use samebits_core::Word;

use super::Fold;
use crate::launch::Block;
use crate::launch::reduce::{Output, Then};

/// A function from the bits of one element to those of another. It is part of a kernel's
/// parameter, so it must be `repr(C)`.
pub trait Transform: Copy {
    /// What is read.
    type Input: Word;
    /// What is reduced.
    type Output: Word;

    /// The term for `code`.
    fn apply(&self, code: Self::Input) -> Self::Output;
}

/// The fold `F` of what `T` makes of each element.
pub struct Transformed<T, F>(T, F);

impl<T: Transform, F: Fold<Word = T::Output>> Fold for Transformed<T, F> {
    type Word = T::Input;
    type Operation = Then<T, F::Operation>;
    const BLOCK: Block = F::BLOCK;

    #[inline(always)]
    fn new(Then { transform, operation }: &Self::Operation) -> Self {
        Self(*transform, F::new(operation))
    }

    #[inline(always)]
    fn reserve(&mut self, count: u32) {
        self.1.reserve(count);
    }

    #[inline(always)]
    fn add(&mut self, code: T::Input) {
        self.1.add(self.0.apply(code));
    }

    #[inline(always)]
    fn finish(self, Then { operation, .. }: &Self::Operation, output: &Output) {
        self.1.finish(operation, output);
    }
}
