"""Small conversations in the two prompt layouts that have presets.

A layout takes the turn's number and the history, which ends with the new question, and returns
the messages that such an agent would send.
"""

QUESTIONS = (
    "Which trains run from Leeds to York on Sunday morning?",
    "How much is a return ticket for two adults?",
    "Can we take our bicycles on board with us?",
    "Is there somewhere to leave luggage at the station?",
    "What happens if we miss the last train home?",
    "Please book the earliest one and send me the receipt.",
)
FACTS = (
    "prefers a window seat",
    "travels with a partner",
    "owns a folding bicycle",
    "carries one large suitcase",
    "must be home by ten",
    "pays by company card",
)


def mantle(turn, history):
    """A dialogue agent: one system message, rebuilt for each call, with a clock and memory."""
    sections = (
        "You are the booking assistant of a regional railway.",
        "## Rules\n- Answer only from the timetable and the fare table.\n"
        "- Never promise a refund that the conditions of travel do not allow.\n"
        "- Ask before you charge a card.",
        "## Text Response Rules\nWrite one or two short sentences, without lists or headings.",
        "## Framework Lifecycle Tools\nFinish a skill when its goal is met, or cancel it if the "
        "traveller changes their mind.",
        "## Out-of-scope handling\nSay politely that you can only help with rail travel.",
        f"Current date and time: 2026-11-03 14:{2 + 3 * turn:02}",
        f"### Project Memory\nproject.note: {FACTS[turn]}\nproject.card: [set]",
        "## Active Skill: book_ticket\n### Instructions:\nFind a train, then confirm the fare.",
    )
    return [{"role": "system", "content": "\n\n".join(sections)}, *history]


def worksmith(turn, history):
    """A coding agent: a stable system message, then a memory message that differs each turn."""
    sections = (
        "You are a careful assistant who works in the user's project. Read before you write, make "
        "the smallest change that solves the problem, and say plainly what you could not check.",
        "# Project instructions\nThis project plans rail journeys. Times are local, fares are in "
        "pounds, and every answer is one or two short sentences.",
        "# Skills\n- fares: look up the price of a ticket\n- stations: list what a station offers\n"
        "- timetable: find trains between two stations",
        "<SKILLS-LOADED>\ntimetable: give the departure, the arrival and any change of train.\n"
        "</SKILLS-LOADED>",
    )
    memory = f"Relevant memory for this turn:\n- The user {FACTS[turn]}."
    return [
        {"role": "system", "content": "\n\n".join(sections)},
        {"role": "user", "content": memory},
        *history,
    ]


LAYOUTS = {"mantle": mantle, "worksmith": worksmith}
