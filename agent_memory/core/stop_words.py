"""The English stop words, which say nothing about a text's subject."""

STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be been being but by can could did do does
    doing for from had has have he her here hers him his how i if in into is it its me my no not of
    on or our s she should so some t than that the their them then there these they this those to
    us was we were what when where which while who whom whose why will with would you
    your""".split()  # noqa: SIM905
)
