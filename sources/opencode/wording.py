"""Says where OpenCode files questions, answers and feedback on a rejected call."""

import re

from sources.dialogue import Tool, Wording, listed_questions, quoted_answers

WORDING = Wording(
    {"question": Tool(("questions",), listed_questions, quoted_answers)},
    rejection=re.compile(
        r"(?:Error: )?The user rejected permission to use this specific tool call"
        r" with the following feedback: (.*)",
        re.DOTALL,
    ),
)
