"""Search, replay, blame and handoff over one store. Start at `service.SearchService`.

To change how a hit is ranked, see `ranking.py`.
"""
