"""Operations on sources: block-wise functions and flat-field correction."""
